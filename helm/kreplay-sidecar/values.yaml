# In your chart, these go under `kreplay:`.

# False leaves the pod exactly as you wrote it.
enabled: true
image:
  # Required. Where you pushed the image that the project's Dockerfile builds.
  repository: ""
  tag: 0.1.0
  pullPolicy: IfNotPresent

# The container to record. Empty for the pod's first.
container: ""
# The name that incidents go by. Empty for the container's.
service: ""
# The service's interpreter. It runs once in an init container of the service's image.
python: python3

store:
  # Required. s3://BUCKET/PREFIX, gs://… or az://…
  url: ""
kafka:
  # The broker that takes a trigger for each new incident. Empty to send none.
  bootstrap: ""
  # librdkafka settings that are no secret, such as security.protocol: SASL_SSL.
  options: {}
journal:
  # Redis, for `kreplay capture` and for pods that vanish. A URL with a password belongs in a Secret, as
  # KREPLAY_JOURNAL.
  url: ""
  # A Secret whose `sidecar-password` holds the password of Redis's default user, such as the bundled Redis's Secret.
  existingSecret: ""
# For a set-up with no worker, which would announce the incidents itself.
webhook:
  # A Secret whose `webhook-url` holds the URL that each new incident is posted to. Empty for no webhook.
  existingSecret: ""
  # json or slack.
  format: json
  # Where people reach Studio, for the link.
  studioUrl: ""
archive:
  # How long healthy traffic is kept for `kreplay find` and `kreplay shadow`, such as 24h or 7d. Empty to keep none.
  # The sidecar then needs the right to list and delete in the store, and more CPU and memory; see docs/archive.md.
  duration: ""
  # The most that the service's archive may take, over all its pods.
  size: 10GiB
  # The share of the segments that is kept.
  sample: 1
# Secrets whose keys become the sidecar's variables. A missing one does not keep the pod from starting.
existingSecrets: []
# More variables for the sidecar, such as AWS_ENDPOINT, or KREPLAY_<OPTION> for any option of `kreplay sidecar`.
env: {}
# Volumes of your pod that the sidecar mounts, such as a CA certificate.
volumeMounts: []

# While one of these two Secrets is missing, the pod runs and the sidecar sends nothing.
redaction:
  # As in docs/privacy.md: {fields: [email], headers: [], keys: [], topics: [], omit: []}
  rules: {}
  # Required with rules. A Secret whose `redaction-key` holds the key.
  existingSecret: ""
encryption:
  # A Secret whose `encryption-keys` holds the keys. Empty for no encryption.
  existingSecret: ""

# As the options of `kreplay run`. 0 is for the default.
window: 0
hangAfter: 0
deadLetter: []
packages: []
boundaries: []

# Whether the sidecar is a native one: true, false, or auto for Kubernetes 1.29 and later.
native: auto
# It must be free in the pod.
metricsPort: 9847
# The spool's emptyDir. With `medium: Memory`, the ring counts towards the service's memory.
spool: {}
# No limit by default: a sidecar that is killed makes its pod unready until it is back.
resources:
  requests: {cpu: 20m, memory: 96Mi}
# For the three added containers; it meets the `restricted` Pod Security level. On OpenShift, set both ids to null.
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
