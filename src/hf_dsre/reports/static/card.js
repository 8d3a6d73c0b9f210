// One fact as elements. Text is only ever appended as text.

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function figure(number) {
  return number.toLocaleString("en");
}

function entityLine(role, fact) {
  const type = fact[`${role}_type`];
  return element("span", "", `${role}: `, element("code", "", fact[`${role}_id`]), type ? ` (${type})` : "");
}

function levelsTable(levels) {
  const cell = (level) => Object.entries(level).map(([node, weight]) => element("div", "", `${weight.toFixed(3)} ${node}`));
  const table = element(
    "table",
    "",
    element("tr", "", ...levels.map((_, place) => element("th", "text", `Level ${place + 1}`))),
    element("tr", "", ...levels.map((level) => element("td", "text", ...cell(level)))),
  );
  return element("details", "quiet", element("summary", "", "Attention at each level"), table);
}

function evidenceLines(item) {
  const characters = [...item.text]; // offsets count code points
  const pieces = item.cuts.map(([start, end, roles]) => {
    if (roles === null) return " […] ";
    const text = characters.slice(start, end).join("");
    return roles ? element("mark", roles, text) : text;
  });
  const place = `characters ${figure(item.start)} to ${figure(item.end)}`;
  const source = element("span", "quiet source", `Document ${item.document}, ${place}; weight ${item.weight.toFixed(2)}`);
  const sentence = element("span", "", ...pieces);
  sentence.dir = "auto";
  return [element("p", "", sentence, " ", source), ...(item.levels ? [levelsTable(item.levels)] : [])];
}

function pathLine(fact, path) {
  const names = new Map([[fact.head_id, fact.head], [fact.tail_id, fact.tail], [path.via_id, path.via]]);
  const step = ([head, relation, tail]) => [`${names.get(head)} `, element("b", "", relation), ` ${names.get(tail)}`];
  return element("p", "quiet path", "In the KB: ", ...step(path.triples[0]), "; ", ...step(path.triples[1]));
}

function verdictButton(verdict, label) {
  const button = element("button", verdict, label);
  button.value = verdict;
  return button;
}

function factCard(fact) {
  const claim = element(
    "div",
    "claim",
    element("span", "score", fact.shownScore.toFixed(2)),
    element("mark", "head", fact.head),
    element("b", "relation", fact.relation),
    element("mark", "tail", fact.tail),
  );
  if (fact.known !== null) claim.append(element("span", fact.known ? "badge" : "badge new", fact.known ? "in the KB" : "new"));
  const buttons = element("div", "verdicts", verdictButton("right", "Right"), verdictButton("wrong", "Wrong"));

  const details = element("div", "quiet details", entityLine("head", fact), entityLine("tail", fact));
  if (fact.text_score !== fact.score) details.append(element("span", "", `from the text alone: ${fact.text_score.toFixed(2)}`));
  if (fact.sentences > fact.evidence.length) details.append(element("span", "", `seen ${figure(fact.sentences)} times`));

  const paths = fact.kb_paths.map((path) => pathLine(fact, path));
  return element("article", "", element("header", "", claim, buttons), details, ...fact.evidence.flatMap(evidenceLines), ...paths);
}
