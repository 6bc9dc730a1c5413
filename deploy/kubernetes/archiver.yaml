apiVersion: apps/v1
kind: Deployment
metadata:
  name: nextclick-archiver
spec:
  replicas: 1
  strategy: {type: Recreate}  # never two at once
  selector:
    matchLabels: {app.kubernetes.io/component: archiver}
  template:
    metadata:
      labels: {app.kubernetes.io/component: archiver}
    spec:
      containers:
        - name: nextclick
          args: [archive]
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {cpu: "1", memory: 2Gi}
