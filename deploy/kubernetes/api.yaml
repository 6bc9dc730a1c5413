apiVersion: apps/v1
kind: Deployment
metadata:
  name: nextclick-api
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: api}
  template:
    metadata:
      labels: {app.kubernetes.io/component: api}
    spec:
      containers:
        - name: nextclick
          args: [serve]
          env:
            - name: NEXTCLICK_REDIS
              valueFrom: {secretKeyRef: {name: nextclick-redis, key: NEXTCLICK_REDIS}}
            - name: NEXTCLICK_READ_TOKEN
              valueFrom: {secretKeyRef: {name: nextclick-tokens, key: NEXTCLICK_READ_TOKEN}}
            - name: NEXTCLICK_EVENTS_TOKEN
              valueFrom: {secretKeyRef: {name: nextclick-tokens, key: NEXTCLICK_EVENTS_TOKEN, optional: true}}
            - name: NEXTCLICK_ADMIN_TOKEN
              valueFrom: {secretKeyRef: {name: nextclick-tokens, key: NEXTCLICK_ADMIN_TOKEN}}
          resources:
            requests: {cpu: 500m, memory: 1536Mi}
            limits: {cpu: "2", memory: 3Gi}
          # The Service still sends requests for a moment after the pod is told to stop.
          lifecycle:
            preStop: {exec: {command: [sleep, "5"]}}
---
apiVersion: v1
kind: Service
metadata:
  name: nextclick
spec:
  selector: {app.kubernetes.io/component: api}
  ports:
    - {name: http, port: 80, targetPort: http}
