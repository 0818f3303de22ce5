// The entry point for anywidget. All data is requested from the kernel.

import { mount } from "./app.js";

function createKernelSource(model) {
  const pendingRequests = new Map();
  const handleMessage = ({ id, answer, error }) => {
    const [resolve, reject] = pendingRequests.get(id) ?? [];
    pendingRequests.delete(id);
    if (error) reject?.(new Error(error));
    else resolve?.(answer);
  };
  const sendRequest = (kind, request) =>
    new Promise((...callbacks) => {
      const id = Math.random(); // every view of the widget receives every reply
      pendingRequests.set(id, callbacks);
      model.send({ ...request, kind, id });
    });
  model.on("msg:custom", handleMessage);
  return {
    isLive: true,
    isComplete: true,
    fetchExamples: (query, start, count) => sendRequest("examples", { query, start, count }),
    fetchScene: (request) => sendRequest("scene", request),
    listSlices: () => null,
    hasImage: () => true,
    fetchPage: async () => (await sendRequest("page")).html,
    fetchSection: async (index) => (await sendRequest("section", { number: index })).html,
    dispose: () => model.off("msg:custom", handleMessage),
  };
}

function render({ model, el: host }) {
  // Without these, JupyterLab would also handle the keys and move the focus back to the cell.
  host.dataset.lmSuppressShortcuts = "true";
  host.addEventListener("keydown", (event) => event.stopPropagation());
  host.innerHTML = model.get("html"); // all HTML from Python is escaped there
  const source = createKernelSource(model);
  let app;
  source.fetchPage().then(
    (html) => {
      host.innerHTML = html;
      app = mount(host.firstElementChild, model.get("vocabulary"), source);
      // Prefetch: Python ranks the errors now, so that the first click does not wait for it.
      // If that fails, the click fails too and displays the error.
      source.fetchExamples({}, 0, 0).catch(() => {});
    },
    (error) => (host.querySelector('[role="status"]').textContent = error.message),
  );
  return () => {
    app?.dispose();
    source.dispose();
  };
}

export default { render };
