import { open } from "../module/ingot.js";
import { find, setShown, setText } from "./dom.js";
import { setUpInspecting } from "./inspect.js";
import { setUpModels } from "./models.js";
import { setUpTraining } from "./train.js";
import { Workbench } from "./workbench.js";
import { setUpWriting } from "./write.js";

/** @import { DeviceInfo } from "../module/ingot.js" */

function showChosenTab() {
  const links = [...document.querySelectorAll("nav a")];
  const chosen = links.find((link) => link.getAttribute("href") === location.hash) ?? links[0];
  for (const link of links) link.ariaCurrent = link === chosen ? "page" : null;
  for (const tab of document.querySelectorAll("[data-tab]")) {
    tab.toggleAttribute(
      "hidden",
      `#${tab.getAttribute("data-tab")}` !== chosen.getAttribute("href"),
    );
  }
}

/** @param {DeviceInfo} device */
function showDevice({ name, isSoftware, hasF16, hasSubgroups }) {
  const facts = [name, isSoftware && "emulated", hasF16 && "f16", hasSubgroups && "subgroups"];
  setText("adapter", facts.filter(Boolean).join(" · "));
  find("adapter", HTMLElement).classList.add(isSoftware ? "slow" : "ready");
}

try {
  const workbench = new Workbench(await open());
  showDevice(workbench.ingot.device);
  for (const setUp of [setUpModels, setUpWriting, setUpTraining, setUpInspecting]) setUp(workbench);
  addEventListener("hashchange", showChosenTab);
  showChosenTab();
  setShown("workbench", true);
} catch (error) {
  setText("adapter", "No GPU");
  setText("unavailable-reason", error instanceof Error ? error.message : String(error));
  setShown("unavailable", true);
}
