apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [deployment.yaml]
components: [../sidecar]

images:
  - {name: kreplay, newName: registry.example/kreplay, newTag: 0.1.0}

# The sidecar's options. Credentials go in a Secret of the same name, as do KREPLAY_JOURNAL_PASSWORD and
# KREPLAY_WEBHOOK_URL.
configMapGenerator:
  - name: kreplay
    literals:
      - KREPLAY_STORE=s3://incidents/kreplay
      - KREPLAY_BOOTSTRAP=kafka:9092
      - KREPLAY_JOURNAL=redis://kreplay-redis:6379/0
