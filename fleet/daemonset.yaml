# This manifest passes Kubernetes' schema, and its container has run under runc, but never on a cluster.
# It needs the image of the Containerfile beside it, and a secret with the AWS_ variables.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tracer-agent
spec:
  selector:
    matchLabels: {app: tracer-agent}
  template:
    metadata:
      labels: {app: tracer-agent}
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector: {kubernetes.io/os: linux}
      # Without this, a node with any taint of its own would get no agent.
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: example.com/tracer:0.1.0
          # Of the programs in containers, only the names are stored unless you add --private-binaries.
          command: [tracer, agent, --all, --store, s3://profiles/prod, --host, $(NODE), --keep, 14d]
          env:
            - {name: STATE_DIRECTORY, value: /var/lib/tracer}
            - name: NODE
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          envFrom:
            - secretRef: {name: tracer-bucket}
          # Only a privileged container shares the node's cgroup namespace. In one of its own, the
          # paths of other pods' cgroups would be relative to this one.
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
          # Each CPU of the node has its own eBPF maps and buffers. Request 64Mi and 2Mi for each CPU
          # of your largest node. This request is for 96 CPUs, and the limit leaves room for 448.
          resources:
            requests: {cpu: 10m, memory: 256Mi}
            limits: {memory: 1024Mi}
          volumeMounts:
            - {name: spool, mountPath: /var/lib/tracer}
      volumes:
        - name: spool
          hostPath: {path: /var/lib/tracer, type: DirectoryOrCreate}
