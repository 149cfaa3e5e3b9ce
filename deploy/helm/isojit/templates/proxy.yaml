{{- $labels := include "isojit.labels" (list . "proxy") }}
{{- $site := include "isojit.site" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-proxy
  labels: {{- $labels | nindent 4 }}
data:
  haproxy.cfg: | {{- .Files.Get "haproxy.cfg" | nindent 4 }}
  site.cfg: | {{- $site | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-proxy
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ int .Values.proxy.replicas }}
  minReadySeconds: {{ int .Values.minReadySeconds }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        checksum/configuration: {{ print (.Files.Get "haproxy.cfg") $site | sha256sum | quote }}
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      {{- include "isojit.podSecurity" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ add .Values.worker.drainSeconds 10 }}
      containers:
        - name: haproxy
          image: {{ .Values.proxy.image | quote }}
          command: [haproxy, -W, -db, -f, /etc/isojit/haproxy/haproxy.cfg, -f, /etc/isojit/haproxy/site.cfg]
          ports:
            - {name: grpc, containerPort: 7410}
            - {name: metrics, containerPort: 9464}
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /ready, port: metrics}
            timeoutSeconds: 5
          # It serves until the Service has dropped it. The image's stop signal then lets streams finish.
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          resources: {{- toYaml .Values.proxy.resources | nindent 12 }}
          {{- include "isojit.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: configuration, mountPath: /etc/isojit/haproxy, readOnly: true}
            {{- if .Values.tls.enabled }}
            - {name: tls, mountPath: /etc/isojit/tls, readOnly: true}
            {{- end }}
      volumes:
        - name: configuration
          configMap:
            name: {{ .Release.Name }}-proxy
        {{- if .Values.tls.enabled }}
        - name: tls
          secret:
            secretName: {{ required "tls.proxySecret is required" .Values.tls.proxySecret | quote }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- $labels | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- $labels | nindent 4 }}
  ports:
    - {name: grpc, port: {{ int .Values.service.port }}, targetPort: grpc}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}-proxy
  labels: {{- $labels | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- $labels | nindent 6 }}
