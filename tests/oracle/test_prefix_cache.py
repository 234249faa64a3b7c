"""`--prefix-cache` across the runs of a server."""

from serving import save_chat_model, serve
from support import error_of, run_json


def test_a_restarted_server_finds_its_prompts(tmp_path):
    save_chat_model(tmp_path / "model")
    flags = ["--prefix-cache", tmp_path / "prefixes", "--prefix-cache-size", 0.01]
    replies = []
    for _ in range(2):
        with serve(tmp_path / "model", *flags) as served:
            asked = {"prompt": [2 + it % 300 for it in range(400)], "max_tokens": 8, "seed": 1}
            replies.append(served.client().completions.create(model=served.name, **asked))
    assert [it.usage.prompt_tokens_details.cached_tokens for it in replies] == [0, 384]
    assert replies[0].choices[0].text == replies[1].choices[0].text
    assert (tmp_path / "prefixes").stat().st_mode & 0o077 == 0

    report = run_json("bench", "restart", tmp_path / "model", "-p", 400, "--device", "cpu")
    assert (report["reused_tokens"], report["same_reply"]) == (384, True)
    assert "needs --prefix-cache" in error_of("run", tmp_path / "model", *flags[2:], status=2)
