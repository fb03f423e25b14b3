image:
  # Build deploy/Dockerfile, and push it where your cluster can pull it.
  repository: cubind
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

replicas: 3
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  targetCpuPercent: 60

# A replica requests a core for each worker. Its memory limit is workers x jobMemoryGiB, and 3 GiB
# for the daemon and its precompiled headers.
workers: 4
jobMemoryGiB: 4
jobTimeoutSeconds: 300
salt: ""
# More flags of `cubind serve`, such as --max-queue=1000.
extraArgs: []

# "[::]" where pods have IPv6 addresses.
bindAddress: 0.0.0.0
ports:
  grpc: 7420
  http: 7421

cache:
  # The cache takes half. Compaction needs the rest. An upgrade keeps the volumes' size and class,
  # and prints how to grow them.
  volumeGiB: 30
  # If false, the cache lives as long as its pod.
  persistent: true
  storageClass: ""

tls:
  # A Secret with tls.crt and tls.key, such as cert-manager's. If empty, the chart makes an
  # authority and a certificate for ten years.
  existingSecret: ""
  # A Secret with ca.crt. If set, clients need a certificate from that authority, too.
  clientCaSecret: ""

auth:
  # A Secret with token, admin-token, shared-cache-secret and, if the shared cache has a password,
  # valkey-password. If empty, the chart makes them at random and keeps them across upgrades.
  existingSecret: ""
  # Whether to take results of nvcc, ptxas and Triton from clients that have that Secret's
  # deposit-token. Every other client then trusts them.
  deposits: false

sharedCache:
  # In place of the chart's Valkey: your own, such as rediss://valkey.example:6379, or a bucket, as
  # s3://BUCKET/PREFIX.
  url: ""
  # For a bucket that is not AWS's, its https://HOST.
  endpoint: ""
  region: ""
  # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. If empty, the pod's role is used.
  credentialsSecret: ""
  # Whether your own Valkey wants the valkey-password of auth.existingSecret.
  usePassword: false
  # A Secret with ca.crt, for rediss:// or a bucket. If empty, the system's authorities are trusted.
  caSecret: ""

# One Valkey without a disk, which only the replicas can reach. Ignored with sharedCache.url.
valkey:
  enabled: true
  image: valkey/valkey:8.1
  memoryGiB: 2

serviceAccount:
  # Such as eks.amazonaws.com/role-arn, which gives the replicas a role for their bucket.
  annotations: {}

# Needs the Prometheus operator.
podMonitor:
  enabled: false
  labels: {}

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
