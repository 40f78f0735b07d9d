# A plain Prometheus rule file. The chart wraps it in a PrometheusRule.
groups:
  - name: wattnap
    rules:
      - alert: WattnapNoLeader
        expr: absent(wattnap_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Wattnap operator leads, so nothing wakes a sleeping node.
          description: Look at the operator's pods and at the Lease in their namespace.
      - alert: WattnapCacheStale
        expr: max by (cluster) (wattnap_cache_fresh == 0 and wattnap_leader == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A watch of Wattnap's is failing.
          description: No node goes to sleep, and pending pods may go unseen. See the operator's log.
      - alert: WattnapBrake
        expr: >-
          max by (cluster, pool) (label_replace(
            wattnap_ready{kind="PowerPool", reason="Brake"}, "pool", "$1", "name", "(.+)"))
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Many nodes died or failed to wake, so sleeping has stopped.
          description: "Look for a common cause. `kubectl describe powerpool {{ $labels.pool }}` has the counts."
      - alert: WattnapPoolNotReady
        expr: >-
          max by (cluster, pool, reason) (label_replace(
            wattnap_ready{kind="PowerPool", reason!="Brake"} == 0, "pool", "$1", "name", "(.+)"))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A PowerPool is not Ready.
          description: "The pool {{ $labels.pool }} reports {{ $labels.reason }}. `wattnap status` says more."
      - alert: WattnapDeviceFailed
        # A node that never boots is Waking again during each new try.
        expr: >-
          max by (cluster, device, node) (max_over_time(wattnap_device_phase{phase="Failed"}[1h]))
          and on (cluster, device) wattnap_device_phase{phase=~"Failed|Waking"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A machine did not boot or shut down, or was switched off by someone else.
          description: "`kubectl describe powerdevice {{ $labels.device }}` says which."
      - alert: WattnapDeviceNotReady
        expr: >-
          max by (cluster, device, reason) (label_replace(
            wattnap_ready{kind="PowerDevice"} == 0, "device", "$1", "name", "(.+)"))
          unless on (cluster, device) wattnap_device_phase{phase="Failed"}
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Wattnap may be unable to switch a machine.
          description: "The device {{ $labels.device }} reports {{ $labels.reason }}."
      - alert: WattnapObjectSetAside
        expr: max by (cluster, kind) (wattnap_objects_set_aside) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Wattnap cannot work with some objects, and keeps awake the nodes that they touch.
          description: >-
            {{ $value }} of the kind {{ $labels.kind }} are set aside.
            `kubectl get events --all-namespaces --field-selector reason=SetAside` names them.
      - alert: WattnapPodsUnserved
        # Pods that a rule holds back wait by design.
        expr: max by (cluster, reason) (wattnap_unserved_pods{reason!="RuleCap"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Pods are pending, and no node is woken for them.
          description: "{{ $value }} pods have the Event {{ $labels.reason }}, which says why."
      - alert: WattnapScheduleWithoutValue
        expr: max by (cluster, schedule) (wattnap_schedule_known) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: An EnergySchedule has no value for now.
          description: "Rules on {{ $labels.schedule }} follow their whenUnknown, and energy goes unpriced."
