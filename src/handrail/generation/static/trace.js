// Draws a trace from its JSON. Text from the model only ever reaches the page as text nodes.
const Handrail = (() => {
  const LEVELS = ["90% or more", "50–90%", "10–50%", "1–10%", "under 1%"];

  function element(tag, className, ...children) {
    const node = document.createElement(tag);
    if (className) node.className = className;
    node.append(...children);
    return node;
  }

  function percent(probability) {
    const value = 100 * probability;
    if (value === 0) return "0%";
    return `${value < 0.001 ? value.toExponential(0) : Number(value.toPrecision(value < 10 ? 2 : 3))}%`;
  }

  function bar(probability, className) {
    const fill = element("div", "hr-fill");
    fill.style.width = `${100 * probability}%`;
    return element("div", `hr-bar ${className}`, element("span", "", percent(probability)), element("div", "hr-track", fill));
  }

  const code = (text) => element("span", "hr-code", text);
  const row = (className, ...cells) => element("tr", className, ...cells.map((cell) => element("td", "", cell)));
  const table = (headings, rows) =>
    element("table", "", element("tr", "", ...headings.map((heading) => element("th", "", heading))), ...rows);

  function drawStep(step, index) {
    const isListed = step.candidates.some((candidate) => candidate.token_id === step.token_id);
    const rows = (isListed ? step.candidates : [...step.candidates, step]).map((candidate) =>
      row(
        candidate.token_id === step.token_id ? "hr-taken" : candidate.is_allowed ? "" : "hr-banned",
        code(candidate.is_end ? "(end)" : JSON.stringify(candidate.text)),
        bar(candidate.raw_probability, ""),
        candidate.is_allowed ? bar(candidate.masked_probability, "hr-masked") : "banned",
      ),
    );
    const budget = step.is_forced_by_budget ? ", and the token budget changed the choice" : "";
    return [
      element("h2", "", `Step ${index}: the mask allowed ${percent(step.allowed_mass)} of the probability${budget}`),
      table(["Token", "Raw probability", "Masked probability"], rows),
    ];
  }

  // The output, coloured by allowed mass, above the bars of the selected step. Steps may arrive in pieces.
  class TraceView {
    #steps = [];
    #decoder = new TextDecoder();
    #text = element("div", "hr-text");
    #detail = element("div", "");
    #selected = 0;

    constructor(container) {
      const legend = LEVELS.map((label, level) => element("span", `hr-level-${level}`, label));
      container.classList.add("hr-trace");
      container.append(this.#text, element("p", "hr-legend", "Allowed mass:", ...legend), this.#detail);
      this.#detail.setAttribute("aria-live", "polite");
      this.#text.addEventListener("keydown", (event) => this.#move(event));
    }

    append(steps) {
      for (const step of steps) {
        const index = this.#steps.push(step) - 1;
        const text = step.is_end ? "∎" : this.#decoder.decode(Uint8Array.from(step.bytes), { stream: true });
        const token = element("span", `hr-token hr-level-${step.level}`, text.replace(/^\n/, step.level ? "↵\n" : "\n"));
        token.setAttribute("role", "button");
        token.tabIndex = index === 0 ? 0 : -1;
        token.title = `${percent(step.allowed_mass)} allowed`;
        token.addEventListener("click", () => this.select(index));
        this.#text.append(token);
      }
    }

    select(index) {
      const tokens = this.#text.children;
      if (!tokens[index]) return;
      for (const [at, isSelected] of [[this.#selected, false], [index, true]]) {
        tokens[at].setAttribute("aria-pressed", isSelected);
        tokens[at].tabIndex = isSelected ? 0 : -1;
      }
      this.#selected = index;
      this.#detail.replaceChildren(...drawStep(this.#steps[index], index));
    }

    selectWeakest() {
      const isWeaker = (step, other) => step.allowed_mass < this.#steps[other].allowed_mass;
      this.select(this.#steps.reduce((weakest, step, index) => (isWeaker(step, weakest) ? index : weakest), 0));
    }

    markParting(index) {
      this.#text.children[index]?.classList.add("hr-parting");
    }

    #move(event) {
      const distance = { ArrowLeft: -1, ArrowRight: 1, Enter: 0, " ": 0 }[event.key];
      if (distance === undefined) return;
      event.preventDefault();
      this.select(this.#selected + distance);
      this.#text.children[this.#selected].focus();
    }
  }

  function drawFields(container, fields) {
    const rows = Object.entries(fields)
      .filter(([pointer]) => pointer)
      .map(([pointer, field]) =>
        row("", code(pointer), code(field.text), bar(field.confidence, ""),
          element("span", `hr-level-${field.level}`, percent(field.allowed_mass))),
      );
    container.classList.add("hr-trace");
    if (rows.length) container.append(element("h2", "", "Fields"), table(["Field", "Value", "Confidence", "Allowed mass"], rows));
  }

  function drawUnconstrained(container, steps, partsAt) {
    const decoder = new TextDecoder();
    const pieces = steps.map((step) => (step.is_end ? "∎" : decoder.decode(Uint8Array.from(step.bytes), { stream: true })));
    const spans = pieces.map((piece, index) => (index === partsAt ? element("span", "hr-parting", piece) : piece));
    const heading = partsAt === null ? "the same" : `they part at step ${partsAt}, underlined`;
    container.classList.add("hr-trace");
    container.append(element("h2", "", `With no constraint: ${heading}`), element("div", "hr-text", ...spans));
  }

  function drawReport(container, report) {
    container.append(element("h2", "", `Output, with ${percent(report.allowed_mass)} allowed in all`));
    if (report.abstention) container.append(element("p", "", `Abstained: ${report.abstention}`));
    if (report.finish_reason === "length") container.append(element("p", "", "The token budget changed this output."));
    const view = new TraceView(container);
    view.append(report.steps);
    view.selectWeakest();
    view.markParting(report.parts_at);
    if (!report.steps.length) container.querySelector(".hr-text").append(report.text);
    drawFields(container, report.fields);
    if (report.unconstrained) drawUnconstrained(container, report.unconstrained.steps, report.parts_at);
  }

  return { element, percent, TraceView, drawFields, drawUnconstrained, drawReport };
})();
