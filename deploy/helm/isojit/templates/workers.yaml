{{- $labels := include "isojit.labels" (list . "worker") }}
{{- $worker := .Values.worker }}
{{- $any := ternary "[::]" "0.0.0.0" .Values.ipv6 }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-workers
  labels: {{- $labels | nindent 4 }}
spec:
  {{- if not .Values.scaling.enabled }}
  replicas: {{ int $worker.replicas }}
  {{- end }}
  minReadySeconds: {{ int .Values.minReadySeconds }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      {{- include "isojit.podSecurity" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ add $worker.drainSeconds 5 }}
      # Its first process then reaps whatever a compiler leaves behind.
      shareProcessNamespace: true
      containers:
        - name: worker
          image: {{ required "worker.image is required" $worker.image | quote }}
          command: [isojitd, worker]
          args:
            - --listen={{ $any }}:7411
            - --metrics={{ $any }}:9464
            - --isolates={{ int $worker.isolates }}
            - {{ printf "--memory-limit=%v" $worker.memoryLimit | quote }}
            - --drain-timeout={{ int $worker.drainSeconds }}s
            - {{ ternary "--tls=/etc/isojit/tls" "--no-tls" .Values.tls.enabled }}
            {{- if $worker.cacheMiB }}
            # The volume itself is open to a group, which a cache refuses.
            - --cache=/var/cache/isojit/entries
            - --cache-size={{ int $worker.cacheMiB }}MiB
            {{- end }}
            {{- range concat $worker.extraArgs (list "--") $worker.compiler }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 7411}
            - {name: metrics, containerPort: 9464}
          # Kubernetes' own gRPC probe cannot use TLS.
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /metrics, port: metrics}
            timeoutSeconds: 5
          resources: {{- toYaml $worker.resources | nindent 12 }}
          {{- include "isojit.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: cache, mountPath: /var/cache/isojit}
            {{- if .Values.tls.enabled }}
            - {name: tls, mountPath: /etc/isojit/tls, readOnly: true}
            {{- end }}
      volumes:
        - {name: cache, emptyDir: {}}
        {{- if .Values.tls.enabled }}
        - name: tls
          secret:
            secretName: {{ required "tls.workerSecret is required" .Values.tls.workerSecret | quote }}
        {{- end }}
---
# Headless, as a plain Service would balance connections and HAProxy must see each worker.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-workers
  labels: {{- $labels | nindent 4 }}
spec:
  clusterIP: None
  # A draining worker must keep its address, or HAProxy would cut its streams. HAProxy checks it by itself.
  publishNotReadyAddresses: true
  selector: {{- $labels | nindent 4 }}
  ports:
    - {name: grpc, port: 7411}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}-workers
  labels: {{- $labels | nindent 4 }}
spec:
  maxUnavailable: 25%
  selector:
    matchLabels: {{- $labels | nindent 6 }}
