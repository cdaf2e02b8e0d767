# Workload identity, SASL, a Redis cluster, two builds, closed egress and the Prometheus Operator.
image: {repository: registry.example/kreplay, tag: 0.1.0}
imagePullSecrets: [{name: registry}]
kafka:
  bootstrap: kafka-0.kafka:9093,kafka-1.kafka:9093
  options:
    security.protocol: SASL_SSL
    sasl.mechanism: SCRAM-SHA-512
    ssl.ca.location: /etc/kafka/ca.crt
    message.max.bytes: 2000000
store: {url: s3://incidents/kreplay}
journal: {url: "rediss+cluster://redis-0.cache:6380,redis-1.cache:6380"}
existingSecrets: [kreplay-kafka]
webhook: {existingSecret: kreplay-webhook, format: slack}
env: {AWS_REGION: eu-west-1}
volumes: [{name: kafka-ca, secret: {secretName: kafka-ca}}]
volumeMounts: [{name: kafka-ca, mountPath: /etc/kafka, readOnly: true}]
serviceAccount:
  annotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::111122223333:role/kreplay"}
builds:
  ledger:
    image: registry.example/ledger:41
    command: [python, service.py]
  candidate:
    image: registry.example/ledger:42
    command: [/venv/bin/python, -m, ledger]
    workingDir: /app
    python: /venv/bin/python
    env: {STRICT_AMOUNTS: true}
    securityContext: {runAsUser: 1000}
    resources: {requests: {memory: 1Gi}}
worker:
  replicas: 3
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: [{key: batch, operator: Exists}]
networkPolicy:
  metricsFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
  egress: [{ports: [{port: 9093}, {port: 6380}, {port: 443}]}]
podMonitor: {enabled: true, labels: {release: prometheus}, namespaces: [payments]}
prometheusRule: {enabled: true, labels: {release: prometheus}, runbookUrl: "https://wiki.example/kreplay/monitoring"}
dashboards: {namespace: monitoring, annotations: {grafana_folder: kreplay}}
