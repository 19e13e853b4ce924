FROM ann-benchmarks

COPY ann_benchmarks/algorithms/vstore/*.whl /tmp/
# The harness's image has Python 3.12. The wheel runs there, but its dependencies must suit it.
RUN pip install --no-deps --ignore-requires-python /tmp/*.whl
RUN python -c "from importlib.metadata import requires; print(*requires('vstore-db'), sep='\n')" \
    | grep -v extra > /tmp/needs.txt && pip install -r /tmp/needs.txt
RUN vstore warmup --index qgraph --index hnsw --index ivf_pq --metric euclidean --metric cosine
