"""The ES module in Chromium, against transformers and the native program."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from playwright.sync_api import Error, Page
from sentence_transformers import SentenceTransformer
from servers import Hub
from support import ROOT, edit_json, ingot_ids, largest_difference, passages, random_gpt2, run_json
from test_embeddings import REAL, TEXTS, downloaded
from transformers import AutoModelForCausalLM, AutoTokenizer

LICENCE = (ROOT / "LICENSE").read_text()
PROVERB = "Strike while hot.\n"
TEXT = "the terms of this License"

PREAMBLE = """
  const { open } = await import("/module/ingot.js");
  const ingot = (globalThis.ingot ??= await open());
  const small = (options) => ingot.load("someone/small", { endpoint, ...options });
  const failureOf = (promise) => promise.then(() => "no failure", String);
  async function write(model, prompt, options) {
    const stream = model.generate(prompt, { temperature: 0, ...options });
    const pieces = [];
    for (let next; ; pieces.push(next.value)) {
      next = await stream.next();
      if (next.done) return { ...next.value, pieces };
    }
  }
"""


class Tab:
    """Runs the body of an async function after PREAMBLE. Keywords become its variables."""

    def __init__(self, page: Page, site: str, hub: Hub) -> None:
        if not page.url.startswith(site):
            # The folder's listing: a page of the site that runs nothing.
            page.goto(f"{site}/module/")
        self.page = page
        self.endpoint = hub.endpoint

    def __call__(self, body: str, **variables: object) -> Any:
        variables["endpoint"] = self.endpoint
        function = f"async ({{ {', '.join(variables)} }}) => {{ {PREAMBLE} {body} }}"
        return self.page.evaluate(function, variables)


@pytest.fixture
def tab(shared_page: Page, site: str, hub: Hub) -> Tab:
    return Tab(shared_page, site, hub)


@pytest.fixture
def own_tab(page: Page, site: str, hub: Hub) -> Tab:
    return Tab(page, site, hub)


def native_greedy(model: Path, prompt: str, count: int) -> Any:
    return run_json("run", model, "-p", prompt, "-n", count, "--temperature", 0, "--device", "cpu")


def reference(folder: Path) -> Any:
    return AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager").eval()


def test_the_manual_s_example_runs(tab: Tab) -> None:
    (passage,) = passages("js", "browser")
    # The preamble has opened the module, and an emulated GPU takes only small work.
    small = "steps: 2, layers: 1, heads: 1, width: 32, context: 64, batch: 2"
    body = passage.split("await open();")[1].replace("steps: 2000", small)
    body = body.replace('ingot.load("distilbert/distilgpt2", ', "small(").replace("50,", "5,")
    given = "const output = document.createElement('p'); const file = new Blob([text]);"
    written, names = tab(
        f"{given} {body} return [output.textContent, files.map((it) => it.name)];", text=LICENCE
    )
    assert written
    assert "model.safetensors" in names


def test_a_trained_model_writes_what_the_program_does_from_its_files(
    tab: Tab, tmp_path: Path
) -> None:
    shape = {"layers": 1, "heads": 1, "width": 32, "context": 64, "batch": 2, "steps": 40}
    shape["warmup"] = 5
    data = tmp_path / "proverb.txt"
    data.write_text(PROVERB * 40)
    result = tab(
        """
        const reports = [];
        const onProgress = (report) => reports.push(report);
        const model = await ingot.train(text, { ...shape, learningRate: 0.01, onProgress });
        const files = await model.save();
        const bytes = async (file) => [file.name, [...await file.bytes()]];
        return {
          reports,
          files: JSON.stringify(Object.fromEntries(await Promise.all(files.map(bytes)))),
          written: await write(model, "Stri", { maxTokens: 20 }),
          reloaded: await write(await ingot.load(files), "Stri", { maxTokens: 20 }),
        };
        """,
        text=data.read_text(),
        shape=shape,
    )
    first, last = result["reports"][0], result["reports"][-1]
    assert last["step"] == 40
    assert last["loss"] < first["loss"] / 4

    for name, contents in json.loads(result["files"]).items():
        (tmp_path / name).write_bytes(bytes(contents))
    native = native_greedy(tmp_path, "Stri", 20)
    assert "Stri" + native["text"] == (PROVERB * 2)[:24]
    assert result["written"]["ids"] == result["reloaded"]["ids"] == native["ids"]
    assert "".join(result["written"]["pieces"]) == native["text"]

    # The same seed gives the program the same weights and batches, so only rounding differs.
    flags = [word for name, value in shape.items() for word in (f"--{name}", value)]
    flags += ["--lr", 0.01, "--device", "cpu", "--out", tmp_path / "native"]
    trained = run_json("train", "--data", data, *flags)
    assert last["validationLoss"] == pytest.approx(trained["best_val_loss"], abs=0.01)


@pytest.mark.hub
def test_distilgpt2_writes_what_transformers_does(tab: Tab, hub: Hub) -> None:
    name = "distilbert/distilgpt2"
    for file in ["config.json", "tokenizer.json", "model.safetensors"]:
        hub.folders[name] = Path(hf_hub_download(name, file)).parent
    tokenizer = AutoTokenizer.from_pretrained(name)
    # Each token costs an emulated GPU many seconds, those of the prompt too.
    prompt, count = "Once", 3
    inputs = tokenizer(prompt, return_tensors="pt")
    output = reference(hub.folders[name]).generate(**inputs, max_new_tokens=count, do_sample=False)
    expected = output[0, -count:].tolist()

    written = tab(
        "return write(await ingot.load(name, { endpoint }), prompt, { maxTokens: count });",
        name=name,
        prompt=prompt,
        count=count,
    )
    assert written["ids"] == expected
    assert written["text"] == tokenizer.decode(expected)


@pytest.mark.hub
def test_gpt2s_tokenizer_gives_the_ids_of_transformers(tab: Tab, hub: Hub, tmp_path: Path) -> None:
    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    model = random_gpt2(vocab_size=len(tokenizer), n_embd=8, n_layer=1, n_head=1).transformer
    for part in (tokenizer, model):
        part.save_pretrained(tmp_path)
    hub.folders["someone/small"] = tmp_path
    text = "Café №7's 2,000 smiths\n\n  敏捷的 ξεσκεπάζω 👩‍👧 ½<|endoftext|>\u3000end"

    tokens, embeddings = tab(
        """
        const { tokens, states } = await (await small()).layerStates(text);
        return [tokens, [...states[0]]];
        """,
        text=text,
    )
    assert "".join(tokens) == text
    ids = tokenizer.encode(text)
    expected = model.wte.weight[ids] + model.wpe.weight[: len(ids)]
    assert embeddings == expected.flatten().tolist()


def test_attention_and_layer_states_are_those_of_transformers(tab: Tab, small_model: Path) -> None:
    tokens, maps, states = tab(
        """
        const model = await small();
        const maps = await Promise.all([0, 1].map((layer) => model.attention(text, { layer })));
        const { tokens, states } = await model.layerStates(text);
        const plain = (arrays) => arrays.map((array) => [...array]);
        return [tokens, maps.map(({ heads }) => plain(heads)), plain(states)];
        """,
        text=TEXT,
    )
    model = reference(small_model)
    # transformers would give the last state after this norm.
    model.transformer.ln_f = torch.nn.Identity()
    ids = torch.tensor([ingot_ids(small_model, TEXT)])
    with torch.no_grad():
        expected = model(ids, output_attentions=True, output_hidden_states=True)
    assert tokens == list(TEXT)
    expected_maps = torch.cat(expected.attentions).flatten(2).numpy()
    assert largest_difference(np.float32(maps), expected_maps) < 1e-5
    expected_states = torch.cat(expected.hidden_states).flatten(1).numpy()
    assert largest_difference(np.float32(states), expected_states) < 1e-4


def test_surprise_goes_on_past_the_context_under_default_limits(
    tab: Tab, small_model: Path
) -> None:
    text = LICENCE[500:560]
    device, nats = tab(
        """
        const weakest = await open({ defaultLimits: true });
        const { nats } = await (await weakest.load("someone/small", { endpoint })).surprise(text);
        weakest.close();
        return [weakest.device, [...nats]];
        """,
        text=text,
    )
    assert not device["hasSubgroups"]
    assert device["maxBufferBytes"] == 256 * 2**20
    model, ids = reference(small_model), torch.tensor(ingot_ids(small_model, text))

    def losses(start: int, end: int) -> list[float]:
        logits = model(ids[None, start : end - 1]).logits[0]
        return list((-logits.log_softmax(-1).gather(1, ids[start + 1 : end, None]))[:, 0].tolist())

    assert np.isnan(nats[0])
    expected = losses(0, 33) + losses(16, 49)[16:] + losses(32, 60)[16:]
    assert nats[1:] == pytest.approx(expected, abs=1e-4)


def test_cancelled_fine_tuning_keeps_what_it_learnt(tab: Tab) -> None:
    steps, before, after = tab(
        """
        const stopper = new AbortController();
        let steps = 0;
        const onProgress = ({ step }) => (steps = step) >= 10 && stopper.abort();
        const tuned = await ingot.train(text, {
          from: "someone/small", endpoint, steps: 1e6, batch: 2, learningRate: 3e-3, warmup: 0,
          onProgress, signal: stopper.signal,
        });
        const loss = async (model) =>
          (await model.surprise(text.slice(500, 600))).nats.slice(1).reduce((a, b) => a + b) / 99;
        return [steps, await loss(await small()), await loss(tuned)];
        """,
        text=LICENCE,
    )
    assert 10 <= steps < 100
    assert after < before - 0.5


def test_generation_ends_when_it_is_left_or_aborted(tab: Tab, small_model: Path) -> None:
    failure, written = tab(
        """
        const model = await small();
        for await (const _ of model.generate("the", { maxTokens: 1e9 })) break;
        const stopper = new AbortController();
        const failure = await failureOf((async () => {
          const options = { maxTokens: 1e9, signal: stopper.signal };
          for await (const _ of model.generate("the", options)) stopper.abort();
        })());
        return [failure, await write(model, "the", { maxTokens: 5 })];
        """
    )
    assert failure.startswith("AbortError")
    assert written["ids"] == native_greedy(small_model, "the", 5)["ids"]


def test_bad_input_is_explained_and_harms_nothing(tab: Tab) -> None:
    tab("globalThis.model = await small();")
    for call, message in {
        'ingot.load("nobody/nothing", { endpoint })': "the hub has no public model nobody/nothing",
        'ingot.load("../up", { endpoint })': "is not a name on the hub",
        "ingot.load(7)": "must be a name on the hub, or the files of its folder",
        'ingot.load([new File([""], "notes.txt")])': "the selection has no config.json",
        'ingot.load([new File(["{"], "config.json")])': "config.json is not valid JSON",
        'small({ dtype: "bf16" })': "cannot compute in bf16",
        'ingot.train("")': "the text is empty",
        'ingot.train("ten tokens", { name: "a.txt" })': "a.txt has 10 tokens; a context of 64",
        "ingot.train(text, { steps: 0 })": "steps is 0, but should be a whole number from 1",
        "ingot.train(text, { width: 65536 })": "is too large",
        "ingot.train(text, { width: 12288 })": "for one tensor",
        'ingot.train(text, { preset: "gpt2-124m" })': "only character presets",
        'write(model, "a", { temperature: NaN })': 'temperature is "NaN", but should be a number',
        'write(model, "a", { topP: 2 })': "topP is 2, but should be at most 1",
        'write(model, "a".repeat(33))': "the prompt has 33 tokens and the model's context is 32",
        'model.attention("a", { layer: 2 })': "there is no layer 2",
        'model.surprise("")': "the text is empty",
    }.items():
        assert message in tab(f"return failureOf({call});", text=LICENCE), call
    assert len(tab('return write(model, "a", { maxTokens: 3 });')["ids"]) == 3
    assert "has been released" in tab("await model.release(); return failureOf(model.save());")
    closed = "const other = await open(); other.close(); return failureOf(other.train('text'));"
    assert "has been closed" in tab(closed)


def test_downloads_are_cached_until_they_change(
    tab: Tab, hub: Hub, small_model: Path, tmp_path: Path
) -> None:
    folder = hub.folders["someone/small"] = shutil.copytree(small_model, tmp_path / "copy")

    def downloads() -> dict[str, int]:
        return dict(
            tab("""
                const sizes = {};
                await small({ onDownload: ({ file, totalBytes }) => (sizes[file] = totalBytes) });
                return sizes;
            """)
        )

    assert downloads()["model.safetensors"] == (folder / "model.safetensors").stat().st_size
    assert downloads() == {}
    edit_json(folder / "config.json", note="changed")
    assert list(downloads()) == ["config.json"]
    hub.reachable = False
    assert downloads() == {}
    with pytest.raises(Error, match="cannot reach"):
        tab('await ingot.load("someone/else", { endpoint });')


def test_a_download_that_breaks_off_is_not_kept(tab: Tab, hub: Hub) -> None:
    hub.stalls = True
    hub.resume.set()
    assert "the download of model.safetensors stopped" in tab("return failureOf(small());")
    hub.stalls = False
    assert tab("return (await small()).info.layers;") == 2


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("return compile.call(this, { code: 'not WGSL' });", "Error while parsing WGSL"),
        ("this.destroy(); return compile.call(this, options);", "the device was lost"),
    ],
    ids=["invalid shader", "lost device"],
)
def test_a_failure_of_the_gpu_is_an_error_and_never_a_result(
    own_tab: Tab, fault: str, message: str
) -> None:
    own_tab("globalThis.model = await small();")
    own_tab.page.workers[0].evaluate(f"""() => {{
        const compile = GPUDevice.prototype.createShaderModule;
        GPUDevice.prototype.createShaderModule = function (options) {{ {fault} }};
    }}""")
    assert message in own_tab('return failureOf(model.surprise("the"));')


@pytest.mark.hub
def test_embedding(own_tab: Tab, hub: Hub) -> None:
    folder = hub.folders["someone/embedder"] = Path(downloaded(REAL[0]))
    vectors = own_tab(
        """
        const model = await ingot.load("someone/embedder", { endpoint });
        return (await model.embed(texts)).map((vector) => [...vector]);
        """,
        texts=TEXTS[:4],
    )
    expected = SentenceTransformer(str(folder), device="cpu").encode(TEXTS[:4])
    assert largest_difference(np.array(vectors), expected) < 1e-4
