// The playground is a client of /v1/chat/completions. Text only ever reaches the page as text nodes.
const byId = (id) => document.getElementById(id);
const { element, percent } = Handrail;

const drafts = {}; // what was last in the editor for each kind of constraint
let hasTrace = true; // false in front of an upstream, whose masks cannot be seen
let running = null;

async function call(path, options = {}) {
  const key = byId("key").value;
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(path, { ...options, headers });
  if (response.status === 401) byId("key-row").hidden = false;
  if (!response.ok) throw (await response.json()).error;
  return response;
}

async function* chunksOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", read; !(read = await reader.read()).done; ) {
    const events = (rest + read.value).split("\n\n");
    rest = events.pop();
    for (const event of events) {
      if (event === "data: [DONE]") return;
      const chunk = JSON.parse(event.slice("data: ".length));
      if (chunk.error) throw chunk.error;
      yield chunk;
    }
  }
  throw new Error("The connection closed before the reply ended.");
}

// Gives the whole reply, and shows each piece of it to `onPiece` on the way.
async function ask(request, signal, onPiece = () => {}) {
  const reply = { text: "", steps: [] };
  const response = await call("v1/chat/completions", { method: "POST", body: JSON.stringify(request), signal });
  for await (const chunk of chunksOf(response)) {
    const { delta, finish_reason } = chunk.choices[0];
    const { steps = [], ...report } = chunk.handrail?.choices[0] ?? {};
    reply.text += delta.content ?? "";
    reply.steps.push(...steps);
    Object.assign(reply, report, { finish_reason });
    onPiece(reply, steps);
  }
  return reply;
}

function plainRequest() {
  return {
    model: byId("models").value,
    messages: [{ role: "user", content: byId("prompt").value }],
    temperature: byId("temperature").valueAsNumber,
    max_tokens: byId("max-tokens").valueAsNumber,
    seed: byId("seed").value ? byId("seed").valueAsNumber : Math.floor(Math.random() * 2 ** 31),
    stream: true,
    ...(hasTrace && { handrail: { trace: true } }),
  };
}

function constraintFields() {
  const kind = byId("kind").value;
  const source = byId("source").value;
  if (kind === "ban") return { bad_words: source.split("\n").map((line) => line.trim()).filter(Boolean) };
  return kind === "none" ? {} : { structured_outputs: { [kind]: source } };
}

// A policy sends the steps only after its verdict, and none if it changed the text: until then, plain text.
function outputDrawer() {
  let view = null;
  return (reply, steps) => {
    if (!reply.steps.length) return byId("output").replaceChildren(element("div", "hr-text", reply.text));
    if (!view) byId("output").replaceChildren();
    reply.view = view ??= new Handrail.TraceView(byId("output"));
    view.append(steps);
  };
}

function drawVerdict({ passed, findings }) {
  const items = findings.map(({ rule, action, on, detail, error, score }) => {
    const facts = [action, on === "input" && "in the prompt", detail, error, score < 1 && `score ${score.toFixed(2)}`];
    return element("li", "", `${rule}: ${facts.filter(Boolean).join(", ")}`);
  });
  byId("verdict").append(element("h2", "", passed ? "Guard: passed" : "Guard: stepped in"), element("ul", "", ...items));
}

function drawComparison(reply, free) {
  if (!reply.view || !free.steps.length) {
    byId("unconstrained").classList.add("hr-trace");
    return byId("unconstrained").append(element("h2", "", "With no constraint"), element("div", "hr-text", free.text));
  }
  const partsAt = reply.steps.findIndex((step, index) => step.token_id !== free.steps[index]?.token_id);
  reply.view.markParting(partsAt);
  Handrail.drawUnconstrained(byId("unconstrained"), free.steps, partsAt < 0 ? null : partsAt);
}

function summary(reply) {
  const mass = reply.view && `${reply.steps.length} tokens, with ${percent(reply.allowed_mass)} allowed in all.`;
  return [mass || "Done.", reply.finish_reason === "length" && "The token limit cut it short."].filter(Boolean).join(" ");
}

function showError(error) {
  const isInSource = error.code === "invalid_constraint" && byId("kind").value !== "none";
  byId(isInSource ? "source-error" : "error").textContent = error.message;
  if (!isInSource) return;
  const source = byId("source");
  source.setAttribute("aria-invalid", "true");
  source.focus();
  const [, line, column] = error.message.match(/line (\d+),? column (\d+)/) ?? [];
  if (!line) return;
  const before = source.value.split("\n").slice(0, line - 1).reduce((sum, text) => sum + text.length + 1, 0);
  source.setSelectionRange(before + (column - 1), before + Number(column));
}

function clearErrors() {
  byId("source").removeAttribute("aria-invalid");
  for (const id of ["source-error", "error"]) byId(id).replaceChildren();
}

async function run() {
  running?.abort();
  const { signal } = (running = new AbortController());
  clearErrors();
  for (const id of ["output", "verdict", "fields", "unconstrained"]) byId(id).replaceChildren();
  byId("status").textContent = "Writing…";
  byId("stop").disabled = false;
  let status = "";
  try {
    if (!byId("models").value) await loadModels();
    const request = plainRequest();
    const isCompared = byId("compare").checked && byId("kind").value !== "none";
    const reply = await ask({ ...request, ...constraintFields() }, signal, outputDrawer());
    reply.view?.selectWeakest();
    if (reply.guard) drawVerdict(reply.guard);
    Handrail.drawFields(byId("fields"), reply.fields ?? {});
    byId("result").scrollIntoView({ block: "nearest" });
    if (isCompared) drawComparison(reply, await ask(request, signal));
    status = summary(reply);
  } catch (error) {
    if (signal.aborted) status = "Stopped.";
    else showError(error);
  }
  if (running.signal !== signal) return; // a newer run has the page
  byId("status").textContent = status;
  byId("stop").disabled = true;
}

async function loadModels() {
  const { data: models } = await (await call("v1/models")).json();
  byId("models").replaceChildren(...models.map(({ id }) => new Option(id, id)));
  byId("model-row").hidden = models.length < 2;
  byId("model").textContent = models.length === 1 ? models[0].id : "";
  hasTrace = models.every((model) => model.handrail?.trace);
}

function showKind() {
  const kind = byId("kind").value;
  byId("source").hidden = byId("source").disabled = kind === "none";
  byId("source").value = drafts[kind] ?? EXAMPLES.find((example) => example.kind === kind)?.source ?? "";
  clearErrors();
}

function showExample() {
  const { prompt, kind, source } = EXAMPLES[byId("example").selectedIndex];
  byId("prompt").value = prompt;
  byId("kind").value = kind;
  drafts[kind] = source;
  showKind();
}

byId("example").append(...EXAMPLES.map(({ name }) => new Option(name)));
byId("example").addEventListener("change", showExample);
byId("kind").addEventListener("change", showKind);
byId("source").addEventListener("input", () => (drafts[byId("kind").value] = byId("source").value));
byId("stop").addEventListener("click", () => running?.abort());
byId("form").addEventListener("submit", (event) => {
  event.preventDefault();
  run();
});
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") running?.abort();
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) byId("form").requestSubmit();
});
showExample();
loadModels().catch(showError);
