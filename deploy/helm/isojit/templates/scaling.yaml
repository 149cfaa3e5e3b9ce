{{- if .Values.scaling.enabled }}
{{- if gt (int .Values.scaling.maxReplicas) (int .Values.proxy.mostWorkers) }}
{{- fail "scaling.maxReplicas is over proxy.mostWorkers" }}
{{- end }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ .Release.Name }}-workers
  labels: {{- include "isojit.labels" (list . "worker") | nindent 4 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ .Release.Name }}-workers
  minReplicas: {{ int .Values.scaling.minReplicas }}
  maxReplicas: {{ int .Values.scaling.maxReplicas }}
  # The one that asks for more workers decides.
  metrics:
    - type: External
      external:
        metric:
          name: haproxy_backend_current_queue
          selector:
            matchLabels: {proxy: compile}
        target:
          type: AverageValue
          averageValue: {{ .Values.scaling.waitingPerWorker | quote }}
    # An empty queue alone would take away workers that are all busy.
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
{{- end }}
