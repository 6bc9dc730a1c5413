apiVersion: apps/v1
kind: Deployment
metadata:
  name: nextclick-worker
spec:
  replicas: 2  # at most the events topic's partitions
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/component: worker}
    spec:
      containers:
        - name: nextclick
          args: [worker]
          env:
            - name: NEXTCLICK_REDIS
              valueFrom: {secretKeyRef: {name: nextclick-redis, key: NEXTCLICK_REDIS}}
          # About 0.9 GB, and two models while one replaces the other.
          resources:
            requests: {cpu: "1", memory: 1536Mi}
            limits: {cpu: "2", memory: 3Gi}
