// DOM helpers. Strings are only inserted as text, so names from the data cannot inject markup.

export function createElement(tag, properties = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-")) node.setAttribute(name, value);
    else node[name] = value;
  }
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

export function createButton(text, onclick, properties = {}) {
  return createElement(
    "button",
    { type: "button", className: "pk-button", onclick, ...properties },
    text,
  );
}

export function createSwatch(color) {
  const node = createElement("i", { className: "pk-swatch" });
  node.style.background = color;
  return node;
}

export function formatNumber(number) {
  return number.toLocaleString("en");
}

/** Wrap `callback` so that, of the calls made while it is running, only the last is executed. */
export function coalesceCalls(callback) {
  let isRunning = false;
  let pendingArgs = null;
  return async (...args) => {
    pendingArgs = args;
    if (isRunning) return;
    isRunning = true;
    try {
      while (pendingArgs) {
        const nextArgs = pendingArgs;
        pendingArgs = null;
        await callback(...nextArgs);
      }
    } finally {
      isRunning = false;
    }
  };
}
