{{/* Takes a list of the root and a component's name. */}}
{{- define "isojit.labels" -}}
app.kubernetes.io/name: isojit
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "isojit.podSecurity" -}}
automountServiceAccountToken: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "isojit.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* As deploy/site.cfg, with the workers from DNS. */}}
{{- define "isojit.site" -}}
{{- $name := printf "%s-workers" .Release.Name }}
{{- $workers := printf "%s.%s.svc.%s:7411" $name .Release.Namespace .Values.clusterDomain }}
{{- $tls := ternary "ssl crt /etc/isojit/tls/tls.crt ca-file /etc/isojit/tls/ca.crt verify required alpn h2" "" .Values.tls.enabled }}
{{- $toWorkers := ternary (printf "%s check-proto h1 sni str(%s) check-sni %s verifyhost %s" $tls $name $name $name) "" .Values.tls.enabled }}
{{- $any := ternary "::" "" .Values.ipv6 }}
{{- $both := ternary "v4v6" "" .Values.ipv6 -}}
global
    maxconn {{ int .Values.proxy.maxConnections }}
    hard-stop-after {{ int .Values.worker.drainSeconds }}s

resolvers cluster
    parse-resolv-conf
    accepted_payload_size 8192
    hold valid 2s

frontend relays from hosts
    bind {{ $any }}:7410 {{ $both }} proto h2 {{ $tls }}
    use_backend introduce if { path_end /Introduce }
    default_backend compile

frontend metrics from common
    bind {{ $any }}:9464 {{ $both }}
    monitor-uri /ready
    http-request use-service prometheus-exporter

backend compile from workers
    server-template worker {{ int .Values.proxy.mostWorkers }} {{ $workers }} resolvers cluster init-addr none maxconn {{ int .Values.worker.isolates }} {{ $toWorkers }}

backend introduce from workers
    server-template worker {{ int .Values.proxy.mostWorkers }} {{ $workers }} resolvers cluster init-addr none {{ $toWorkers }}
{{- end }}
