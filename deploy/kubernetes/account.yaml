# It has no rights in the cluster. Bind it to a cloud role, and the bucket needs no keys.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nextclick
