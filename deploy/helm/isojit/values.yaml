worker:
  # Required: an image with isojitd and your compiler. deploy/Dockerfile makes one for Cranelift.
  image: ""
  # The compiler's program and its arguments.
  compiler: [isojit]
  # Unless scaling is on.
  replicas: 2
  # Give each a core, and the memory of your largest compilation.
  isolates: 2
  resources:
    requests: {cpu: 2, memory: 2Gi}
    limits: {memory: 3Gi}
  # For each isolate, so that one compilation is killed and not the pod.
  memoryLimit: 1GiB
  # How long running tasks get to finish when a pod is to end.
  drainSeconds: 60
  # The size of each worker's cache in MiB, or 0 for none. It ends with its pod.
  cacheMiB: 1024
  # Further options of `isojitd worker`.
  extraArgs: []

proxy:
  image: haproxy:2.6
  # Each counts streams by itself, so with more than one some wait at the workers.
  replicas: 2
  # It can use no more workers than this.
  mostWorkers: 64
  # Each relay has a connection.
  maxConnections: 20000
  resources:
    requests: {cpu: 500m, memory: 512Mi}

service:
  type: ClusterIP
  port: 7410

clusterDomain: cluster.local

# Pods listen on IPv6 and on IPv4. Turn it off only where the nodes' kernels have no IPv6 at all.
ipv6: true

# In an update, a new pod must have been ready for this long before an old one ends. HAProxy takes a few seconds
# to find a worker in DNS and to check it.
minReadySeconds: 15

tls:
  # Whoever is on the way can choose hosts' machine code if this is off.
  enabled: true
  # Required: Secrets with tls.crt, tls.key and ca.crt. The proxy's must have the name that hosts dial, and
  # the workers' the name RELEASE-workers.
  proxySecret: ""
  workerSecret: ""

# Adds workers while streams wait. It needs Prometheus to read the proxy, and an adapter that offers
# haproxy_backend_current_queue as an external metric.
scaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 32
  waitingPerWorker: 1
