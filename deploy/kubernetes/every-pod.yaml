# What all four Deployments have in common.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
        prometheus.io/path: /metrics
    spec:
      # The Service nextclick would otherwise set NEXTCLICK_PORT=tcp://…
      enableServiceLinks: false
      automountServiceAccountToken: false
      serviceAccountName: nextclick
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: nextclick
          image: nextclick
          ports:
            - {name: http, containerPort: 8000}
          envFrom:
            - configMapRef: {name: nextclick}
            - secretRef: {name: nextclick-kafka, optional: true}
            - secretRef: {name: nextclick-bucket, optional: true}
          # Named one by one, so that a pod that lacks one does not start on a default.
          env:
            - name: NEXTCLICK_KAFKA
              valueFrom: {configMapKeyRef: {name: nextclick, key: NEXTCLICK_KAFKA}}
            - name: NEXTCLICK_MODELS
              valueFrom: {configMapKeyRef: {name: nextclick, key: NEXTCLICK_MODELS}}
            - name: NEXTCLICK_ARCHIVE
              valueFrom: {configMapKeyRef: {name: nextclick, key: NEXTCLICK_ARCHIVE}}
          # A pod listens only once it has loaded the model, the catalogue and the live signals.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
