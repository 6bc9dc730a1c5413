apiVersion: apps/v1
kind: Deployment
metadata:
  name: nextclick-trainer
spec:
  replicas: 1
  strategy: {type: Recreate}  # never two at once
  selector:
    matchLabels: {app.kubernetes.io/component: trainer}
  template:
    metadata:
      labels: {app.kubernetes.io/component: trainer}
    spec:
      containers:
        - name: nextclick
          args: [train, --every, 6h]
          env:
            # It would otherwise start a thread for each of the node's cores.
            - name: NEXTCLICK_TRAINING_THREADS
              valueFrom: {resourceFieldRef: {resource: limits.cpu}}
          # The events that it trains on must fit in memory.
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {cpu: "2", memory: 8Gi}
