"""A GPU that lacks an operation, or that stops working, on a real farm."""

from tests.commands import QUICK_GAPS, gapfarm, results, sql, write_sweep
from tests.farm import attempts, finished, until

PATIENCE_S = 300


def fault():
    [worker] = gapfarm("workers", "--json").json
    return worker["fault"]


def declared():
    return {row["requirement"].split()[0] for row in sql("SELECT requirement FROM abilities")}


def test_a_worker_declines_what_its_gpu_cannot_do_and_blames_no_model(farm, imitated_gpu, tmp_path):
    def submit(name, **keys):
        gapfarm("run", write_sweep(tmp_path, name=name, gaps=QUICK_GAPS, **keys), "--detach")

    imitated_gpu("linalg")
    farm.worker("orin", "--device=cuda", torch=True)
    until(lambda: " joined " in farm.log("orin"), PATIENCE_S)
    assert "Cholesky fails on the GPU" in fault() and "ruling out Koopa" in fault()
    assert {"GPVAE", "Koopa", "FITS", "TCN", "LSTM"} - declared() == {"GPVAE", "Koopa"}
    assert "no kernel image" in " ".join(gapfarm("workers").out.split())

    submit("greedy", models="GpuHog", params={"GpuHog": {"mb": 600}}, memory_limit_mb=500)
    assert finished("greedy", PATIENCE_S)[0]["cause"] == "out_of_memory"

    imitated_gpu("ones", "matmul")
    submit("trial", models=["GpuHog", "Zero"])
    until(lambda: "matrix product fails" in (fault() or ""), PATIENCE_S)
    assert {"GpuHog", "TCN", "Zero", "Mean"} & declared() == {"Zero", "Mean"}
    assert "failed" not in {row["state"] for row in results("trial")}

    imitated_gpu()
    [job] = [row for row in finished("trial", PATIENCE_S) if row["model"] == "GpuHog"]
    assert [each["outcome"] for each in attempts(job["job_id"])] == ["stopped", "done"]
    assert fault() is None
