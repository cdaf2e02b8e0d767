image:
  # Required. Where you pushed the image that the project's Dockerfile builds.
  repository: ""
  # Empty for the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
# For kreplay's image and for the builds', as in a pod: [{name: registry}].
imagePullSecrets: []

kafka:
  # Required. The broker that has kreplay.triggers and kreplay.results: HOST:PORT, or several with commas.
  bootstrap: ""
  # librdkafka settings that are no secret, such as security.protocol: SASL_SSL.
  options: {}
store:
  # Required. s3://BUCKET/PREFIX, gs://… or az://…, the same as the sidecars have.
  url: ""
journal:
  # The sidecars' Redis, where the worker finds runs whose pod has vanished. Empty for none, for the bundled one,
  # or for a URL with a password, which belongs in a Secret as KREPLAY_JOURNAL.
  url: ""

# Secrets whose keys become the worker's variables: AWS_ACCESS_KEY_ID, KREPLAY_KAFKA_SASL_PASSWORD and so on.
# Host containers never get them.
existingSecrets: []
# More variables for the worker, such as AWS_ENDPOINT, or KREPLAY_<OPTION> for any option of `kreplay worker`.
env: {}
# More volumes, such as a CA certificate, and where the worker mounts them. Host containers do not.
volumes: []
volumeMounts: []

# Required. The builds that triggers may name. Each gets a host container of its own image, with no credentials.
#   ledger:
#     image: registry.example/ledger:41
#     command: [python, service.py]  # all of it: the image's ENTRYPOINT and CMD are not used
# These are optional:
#     workingDir: /app               # by default the image's
#     env: {LIMIT: "10"}             # wins over recorded values, and so makes it a changed build
#     python: python3                # runs the agent; 3.10 or later
#     imagePullPolicy: IfNotPresent
#     resources: {}                  # in place of hostResources
#     securityContext: {}            # over containerSecurityContext, such as the runAsUser that can read the code
builds: {}
# A trigger with a baseline_build may run a copy of the build for each of the node's cores, up to 16.
hostResources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 3Gi}

worker:
  # Replicas share the triggers. More than kreplay.triggers has partitions stand by.
  replicas: 1
  group: kreplay-worker
  # json or avro.
  resultFormat: json
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 2Gi}
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

encryption:
  # A Secret whose `encryption-keys` holds the keys that the sidecars have. Empty for no encryption.
  existingSecret: ""

# The worker posts each new incident and each verdict, with a link to studio.url. With networkPolicy.egress, allow it.
webhook:
  # A Secret whose `webhook-url` holds the URL. Empty for no webhook.
  existingSecret: ""
  # json or slack.
  format: json

# Runs `kreplay prune` with the worker's identity, once either limit is set.
prune:
  # Such as 30d.
  olderThan: ""
  # Such as 20GiB.
  maxSize: ""
  schedule: "17 3 * * *"
  dryRun: false

# Studio and the REST API, on port 8470 of the Service RELEASE-kreplay-studio. It reads the store with the worker's
# settings, knows the worker's builds, and leaves replays to it.
studio:
  enabled: false
  # Required with it. A Secret whose key `tokens` has lines of NAME ROLE SERVICES TOKEN.
  tokensSecret: ""
  # Where people reach it, through an Ingress of yours: https://kreplay.example.com. Alerts, dashboards and the
  # webhook link there.
  url: ""
  # Who may connect, as a NetworkPolicy's `from`. Empty for anyone with a token.
  from: []

serviceAccount:
  create: true
  # Empty for the release's name, or with `create: false` for the namespace's default account.
  name: ""
  # For workload identity, such as eks.amazonaws.com/role-arn.
  annotations: {}

# Together these meet the `restricted` Pod Security level. On OpenShift, set the three ids to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
containerSecurityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# A Redis for trials: one pod, nothing on disk. Only the worker's password can read records from it.
redis:
  enabled: false
  # A Secret with the keys `worker-password` and `sidecar-password`. Empty to generate RELEASE-kreplay-redis, which
  # `helm upgrade` keeps. Name your own under `helm template` or Argo CD, where each rendering makes new passwords.
  existingSecret: ""
  # False lets a sidecar write with no password. Set it once each has that Secret as its journal.existingSecret.
  requireSidecarPassword: false
  image: redis:7.4-alpine
  # Keep it well under the memory limit.
  maxMemory: 256mb
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 384Mi}

networkPolicy:
  enabled: true
  # Who may scrape the worker, as a NetworkPolicy's `from`. Empty for anyone.
  metricsFrom: []
  # Where the worker's pod and its Jobs may connect, as a NetworkPolicy's `egress`; DNS and the bundled
  # Redis are added. Empty for anywhere.
  egress: []

# These two need the Prometheus Operator. `labels` are those that your Prometheus selects by.
podMonitor:
  enabled: false
  labels: {}
  interval: 30s
  # Where to look for recorded pods. Empty for all namespaces.
  namespaces: []
prometheusRule:
  enabled: false
  labels: {}
  # The address of your copy of docs/monitoring.md. Each alert then links to its entry there.
  runbookUrl: ""

# ConfigMaps for Grafana's dashboard sidecar.
dashboards:
  enabled: true
  labels: {grafana_dashboard: "1"}
  annotations: {}
  # Empty for the release's.
  namespace: ""
