// The page of facts: its filters, its list and its keys.

const AT_ONCE = 100;
const FILTERS = ["search", "relation", "least", "status", "order", "new"];
const KEYS = { r: "right", w: "wrong" };

const field = (id) => document.getElementById(id);
const say = (message) => (field("message").textContent = message);

const page = JSON.parse(field("data").textContent);
for (const fact of page.facts) {
  fact.key = keyOf(fact);
  fact.shownScore = Number(fact.score.toFixed(2)); // filters go by what the curator sees
  for (const item of fact.evidence) item.text = page.texts[item.text];
}
const orders = {
  "": page.facts,
  instructive: page.instructive.map((place) => page.facts[place]),
  sample: page.shuffled.map((place) => page.facts[place]),
};
const decisions = new Decisions(page.facts, page.decisions, say);
const search = new Search(page.folding);
const cards = field("facts").children;
let listed = [];
let current = 0;

function valueOf(id) {
  const control = field(id);
  if (control.type === "checkbox") return control.checked ? "1" : "";
  return control.value;
}

function writeAddress() {
  const used = FILTERS.map((id) => [id, valueOf(id)]).filter(([, value]) => value);
  history.replaceState(null, "", `#${new URLSearchParams(used)}`);
}

function readAddress() {
  const values = new URLSearchParams(location.hash.slice(1));
  for (const id of FILTERS) {
    const control = field(id);
    if (control.type === "checkbox") control.checked = values.has(id);
    else control.value = values.get(id) ?? "";
    if (control.selectedIndex === -1) control.selectedIndex = 0;
  }
  list();
}

function leastScore() {
  const least = Number(valueOf("least").replace(",", "."));
  const isValid = least >= 0 && least <= 1;
  field("least-error").hidden = isValid;
  return isValid ? least : 0;
}

function hasStatus(fact, status) {
  return !status || (decisions.of(fact) ?? "open") === status;
}

function searchedTexts(fact) {
  const ofEvidence = fact.evidence.flatMap((item) => [item.text, item.document]);
  return [fact.head, fact.relation, fact.tail, fact.head_id, fact.tail_id, ...ofEvidence];
}

function list() {
  const [query, relation, , status, order, newOnly] = FILTERS.map(valueOf);
  const [least, matches] = [leastScore(), search.matcher(query)];
  listed = orders[order].filter(
    (fact) =>
      fact.shownScore >= least &&
      (!relation || fact.relation === relation) &&
      !(newOnly && fact.known) &&
      hasStatus(fact, status) &&
      (!query || matches(searchedTexts(fact))),
  );
  field("count").value = `${figure(listed.length)} of ${figure(page.facts.length)} facts`;
  field("nothing").hidden = listed.length > 0;
  for (const note of document.querySelectorAll("[data-order]")) note.hidden = note.dataset.order !== order;
  if (order === "sample") field("quality").open = true;
  field("facts").replaceChildren();
  current = 0;
  showMore();
}

function showMore() {
  field("facts").append(...listed.slice(cards.length, cards.length + AT_ONCE).map(factCard));
  field("more").hidden = cards.length === listed.length;
  field("more").textContent = `Show more (${figure(listed.length - cards.length)} left)`;
  showVerdicts();
}

function showVerdicts() {
  [...cards].forEach((card, place) => {
    const verdict = decisions.of(listed[place]);
    card.className = `${verdict ?? ""} ${place === current ? "current" : ""}`;
    for (const button of card.querySelectorAll("button")) button.setAttribute("aria-pressed", button.value === verdict);
  });
  field("download").textContent = `Download ${figure(decisions.verdicts.size)} decisions`;
  field("download").disabled = !decisions.verdicts.size;
  field("undo").disabled = !decisions.history.length;
  showEstimates();
}

function estimateRow(least) {
  const { facts, judged, precision, interval } = estimate(orders.sample, decisions, least);
  const percent = (share) => `${Math.round(100 * share)}%`;
  const result = judged ? [percent(precision), interval.map(percent).join(" to ")] : ["", ""];
  const cells = [least.toFixed(2), figure(facts), figure(judged), ...result];
  return element("tr", "", ...cells.map((cell) => element("td", "", cell)));
}

function showEstimates() {
  if (field("quality").open) field("estimates").replaceChildren(...page.thresholds.map(estimateRow));
}

function moveTo(place) {
  current = Math.max(0, Math.min(place, listed.length - 1));
  if (current >= cards.length) showMore();
  showVerdicts();
  document.documentElement.style.scrollPaddingTop = `${field("filters").offsetHeight}px`;
  cards[current]?.scrollIntoView({ block: "nearest" });
}

function undo() {
  const key = decisions.undo();
  const place = listed.slice(0, cards.length).findIndex((fact) => fact.key === key);
  moveTo(place < 0 ? current : place);
}

function onClick(event) {
  const card = event.target.closest("article");
  if (!card) return;
  current = [...cards].indexOf(card);
  const [fact, verdict] = [listed[current], event.target.closest("button")?.value];
  if (verdict) decisions.change([[fact.key, decisions.of(fact) === verdict ? undefined : verdict]]);
  showVerdicts();
}

function onKey(event) {
  if (event.target.matches("input[type=search], input[type=text]") || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  if (key in KEYS && listed.length && !event.repeat) {
    decisions.change([[listed[current].key, KEYS[key]]]);
    moveTo(current + 1);
  } else if (key === "j") moveTo(current + 1);
  else if (key === "k") moveTo(current - 1);
  else if (key === "u") undo();
  else return;
  event.preventDefault(); // or a menu with the focus would jump to that letter
}

function download() {
  const link = element("a", "");
  link.href = URL.createObjectURL(decisions.asFile());
  link.download = "decisions.jsonl";
  link.click();
}

async function load() {
  const [file] = field("file").files;
  try {
    const [all, here] = decisions.load(await file.text());
    say(`Loaded ${figure(all)} decisions, ${figure(here)} of them on this page's facts.`);
  } catch (error) {
    say(`Nothing was loaded from ${file.name}. ${error.message}`);
  }
  field("file").value = "";
  list();
}

function onFilter() {
  writeAddress();
  list();
  if (field("facts").getBoundingClientRect().top < 0) scrollTo(0, 0);
}

field("filters").addEventListener("input", onFilter);
field("filters").addEventListener("submit", (event) => event.preventDefault());
field("facts").addEventListener("click", onClick);
field("more").addEventListener("click", showMore);
field("undo").addEventListener("click", undo);
field("download").addEventListener("click", download);
field("load").addEventListener("click", () => field("file").click());
field("file").addEventListener("change", load);
field("quality").addEventListener("toggle", showEstimates);
addEventListener("keydown", onKey);
addEventListener("hashchange", readAddress);
addEventListener("pageshow", readAddress); // after the browser has put back any old values of the controls
addEventListener("storage", () => {
  decisions.read();
  showVerdicts();
});
