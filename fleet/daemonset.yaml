# NOT RUN: this manifest has not been tried on a cluster.
# It needs an image with tracer and CA certificates in it, and a secret with the AWS_ variables.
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
          resources:
            requests: {cpu: 10m, memory: 128Mi}
            limits: {memory: 512Mi}
          volumeMounts:
            - {name: spool, mountPath: /var/lib/tracer}
            - {name: tracing, mountPath: /sys/kernel/tracing, readOnly: true}
      volumes:
        - name: spool
          hostPath: {path: /var/lib/tracer, type: DirectoryOrCreate}
        - name: tracing
          hostPath: {path: /sys/kernel/tracing}
