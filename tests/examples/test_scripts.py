import json
import re
import runpy
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_quickstart_reaches_the_recall_that_it_asks_for(capsys):
    runpy.run_path(str(EXAMPLES / "quickstart.py"), run_name="__main__")
    (recall,) = re.findall(r"recall@10 ([\d.]+)", capsys.readouterr().out)
    assert float(recall) >= 0.95


def test_near_duplicates():
    example = runpy.run_path(str(EXAMPLES / "near_duplicates.py"))
    repeats = example["find_repeats"](example["SAMPLE"])
    assert [(number, original) for number, original, _ in repeats] == [(2, 0), (4, 1)]
    assert [each[:2] for each in example["find_repeats"](["---", "?!", "---"])] == [(2, 0)]


def test_the_web_service_sees_each_write_of_another_process(tmp_path):
    script = [sys.executable, EXAMPLES / "web_service.py"]
    serve = [*script, "serve", tmp_path, "--dim", "2", "--port", "0", "--workers", "2"]

    def ask(**request):
        with closing(HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
            connection.request("POST", "/", json.dumps(request))
            response = connection.getresponse()
            return response.status, json.load(response)

    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = int(server.stdout.readline().split()[-1])
            for id, vector in (("far", [9, 0]), ("near", [1, 0])):
                row = json.dumps({"id": id, "vector": vector})
                subprocess.run([*script, "write", tmp_path], input=row, text=True, check=True)
                for _ in range(4):
                    _, body = ask(query=[0, 0], k=1)
                    assert body["hits"] == [{"id": id, "distance": vector[0], "metadata": {}}]
                    assert body["worker"] != server.pid
            status, body = ask(query=[1, 2, 3])
            assert status == 400
            assert "(2,)" in body["error"]
        finally:
            server.terminate()
