# docs/kubernetes.md explains each of these.

# Required. `make image` builds it; push it to a registry of your own.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# Required. The address by which SDKs reach the replicas, such as https://api.box.example.com.
url: ""
# Ports are served at PORT-ID.DOMAIN.
domain: ""

# Required. The name of a Secret of yours, with these keys:
#   cluster-secret         32 or more random characters
#   database               PostgreSQL's URL
#   bucket-access-key      and bucket-secret-key
#   bucket-encryption-key  if bucket.encrypt is set
secret: ""

bucket:
  # Required, as s3://NAME or s3://NAME/PREFIX.
  url: ""
  endpoint: ""
  region: ""
  encrypt: false

# Addresses of your cluster that look public, as CIDRs. Private ones are closed to sandboxes anyway.
clusterNetworks: []

# Any other keys of daemon.toml, for both roles.
settings:
  # A paused sandbox outlives its node only once it is archived.
  archive-after: 5m

api:
  replicas: 2
  # The name of a Secret of type kubernetes.io/tls, unless a proxy in front ends TLS.
  tlsSecret: ""
  service:
    type: ClusterIP
    port: 80
    annotations: {}
  resources:
    requests: {cpu: 100m, memory: 64Mi}
  nodeSelector: {}
  tolerations: []

node:
  # On a local file system such as ext4 or XFS.
  hostPath: /var/lib/paddock
  # Sandboxes count against the pod. With a limit on its memory, they are kept to 80% of that.
  resources:
    requests: {cpu: 500m, memory: 1Gi}
  # Time to move all of a node's sandboxes. What is left at its end loses its memory.
  drainSeconds: 900
  # Move a node's sandboxes when it is cordoned, as `kubectl drain` does. This is the only use of RBAC.
  followCordon: true
  # How many machines `kubectl drain` waits on, with a small pod on each. Unset, it is all that there are at each install or upgrade.
  guards: null
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []

# Serve Prometheus metrics, which name every team, on port 9090 of each pod.
metrics: false
# Let only the replicas, and scrapes of the metrics, reach the nodes.
networkPolicy: true
