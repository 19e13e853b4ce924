# A build that is given an effort skips calibration; each query group then sets its own.
float:
  any:
  - name: vstore
    module: ann_benchmarks.algorithms.vstore
    constructor: VStore
    docker_tag: ann-benchmarks-vstore
    disabled: false
    base_args: ['@metric']
    run_groups:
      qgraph:
        args: {}
        arg_groups: [{index: qgraph, ef_search: 10}]
        query_args: [[10, 15, 20, 30, 45, 70, 100, 150, 250, 400, 800]]
      hnsw:
        args: {}
        arg_groups: [{index: hnsw, ef_search: 10}]
        query_args: [[10, 15, 20, 30, 45, 70, 100, 150, 250, 400, 800]]
      ivf_pq:
        args: {}
        arg_groups: [{index: ivf_pq, probes: 1}]
        query_args: [[1, 2, 4, 8, 16, 32, 64, 128, 256]]
