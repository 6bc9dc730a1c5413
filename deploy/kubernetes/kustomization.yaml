# A base: your overlay names the image, Kafka and the bucket. See docs/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [account.yaml, worker.yaml, api.yaml, archiver.yaml, trainer.yaml]

labels:
  - pairs: {app.kubernetes.io/name: nextclick}
    includeSelectors: true

configMapGenerator:
  - name: nextclick
    literals:
      - NEXTCLICK_HOST=0.0.0.0
      - NEXTCLICK_PORT=8000
      - NEXTCLICK_LOG_FORMAT=json

patches:
  - path: every-pod.yaml
    target: {kind: Deployment}
