FROM ann-benchmarks

COPY ann_benchmarks/algorithms/vstore/*.whl /tmp/
RUN pip install /tmp/*.whl
RUN vstore warmup --index qgraph --index hnsw --index ivf_pq --metric euclidean --metric cosine
