groups:
  - name: cubind
    rules:
      - alert: CubindSharedCacheDown
        expr: cubind_shared_cache_up == 0
        for: 5m
        annotations:
          summary: "{{ $labels.instance }} compiles alone; `cubind doctor` says why."
      - alert: CubindSharedCacheRefusesCalls
        expr: rate(cubind_shared_cache_failures_total[10m]) > 0 and cubind_shared_cache_up == 1
        for: 15m
        annotations:
          summary: "The shared cache may be full or read-only; see the log of {{ $labels.instance }}."
      - alert: CubindDamagedRecords
        expr: increase(cubind_damaged_records_total[15m]) > 0
        annotations:
          summary: "{{ $labels.instance }} found damaged or forged records in the {{ $labels.tier }} cache."
      - alert: CubindCannotStore
        expr: increase(cubind_cache_store_failures_total[15m]) > 0
        annotations:
          summary: "{{ $labels.instance }} cannot store results; its disk may be full."
      - alert: CubindLongQueue
        expr: cubind_queued_jobs > 10 * cubind_workers
        for: 10m
        annotations:
          summary: "Jobs wait long on {{ $labels.instance }}; add workers or replicas."
      - alert: CubindClientsBypass
        expr: rate(cubind_bypasses_total[10m]) > 0
        for: 15m
        annotations:
          summary: "Clients do without {{ $labels.instance }} for want of a {{ $labels.cause }}; its log names them."
