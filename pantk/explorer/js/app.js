// Makes a page of tables interactive. `source` gets its data from a kernel, or from the report.
//
//   source.fetchExamples(query, start, count)  a promise of { items, total }
//   source.fetchScene(request)                 a promise of a scene payload
//   source.listSlices(scene)                   the available slice indices, or null for all
//   source.hasImage(image)                     whether the image can be opened
//   source.fetchSection(index)                 a promise of the HTML of a lazily loaded section

import { createElement } from "./dom.js";
import { Gallery } from "./gallery.js";
import { activateTables } from "./tables.js";
import { Viewer } from "./viewer.js";

function loadSectionOnOpen(section, source, activate) {
  const body = createElement("div");
  section.append(body);
  section.addEventListener("toggle", async () => {
    if (!section.open || body.childElementCount) return;
    body.textContent = "Waiting for Python…";
    try {
      // Python has escaped this HTML.
      body.innerHTML = await source.fetchSection(Number(section.dataset.section));
      activate(body);
    } catch (error) {
      body.textContent = error.message;
    }
  });
}

export function mount(root, vocabulary, source) {
  const panel = root.querySelector(".pk-examples");
  const triggers = {};
  const closeViewer = () => {
    viewer.node.hidden = true;
    panel.hidden = gallery.head.hidden;
    triggers.viewer?.focus();
  };
  const viewer = new Viewer(vocabulary, source, closeViewer);
  const openViewer = (request, trigger) => {
    triggers.viewer = trigger;
    panel.hidden = false;
    viewer.open(request);
  };
  const gallery = new Gallery(vocabulary, source, ({ image, segment, scene }, card) =>
    openViewer({ image, segment, scene }, card),
  );
  const showExamples = (action) => {
    panel.hidden = gallery.head.hidden = false;
    viewer.node.hidden = true;
    return gallery.show(action);
  };
  gallery.head.hidden = true;
  panel.setAttribute("aria-label", "Examples");
  panel.append(gallery.head, viewer.node, gallery.body);
  panel.onkeydown = (event) => {
    if (event.key !== "Escape") return;
    if (viewer.node.hidden) triggers.gallery?.focus();
    else closeViewer();
  };

  root.addEventListener("click", ({ target }) => {
    const trigger = target.closest("button[data-action]");
    if (!trigger) return;
    const action = JSON.parse(trigger.dataset.action);
    if (!action.query) return openViewer(action, trigger);
    triggers.gallery?.removeAttribute("aria-current");
    triggers.gallery = trigger;
    trigger.setAttribute("aria-current", "true");
    showExamples(action);
    gallery.title.focus({ preventScroll: true });
    panel.scrollIntoView({ block: "nearest" });
  });

  const isActionEnabled = (action) =>
    action.query || (vocabulary.hasPixels && source.hasImage(action.image));
  const activate = (container) => activateTables(container, isActionEnabled);
  activate(root);
  for (const section of root.querySelectorAll("[data-section]")) {
    loadSectionOnOpen(section, source, activate);
  }
  root.classList.add("pk-live");
  if (root.querySelector("[data-action]")) {
    const hint =
      "Click anything underlined to see the errors behind it. Arrow keys move within a table.";
    root.querySelector(".pk-terms").after(createElement("p", { className: "pk-hint" }, hint));
  }
  return { showExamples, dispose: () => viewer.resizeObserver.disconnect() };
}
