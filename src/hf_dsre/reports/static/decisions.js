// The curator's verdicts: in the browser's storage, and as a file of JSON Lines.

const VERDICTS = ["right", "wrong"];
const ID_FIELDS = ["head_id", "relation", "tail_id"];

function keyOf(fact) {
  return JSON.stringify(ID_FIELDS.map((field) => fact[field]));
}

class Decisions {
  // `earlier` are the lines that the page was made with. `warn` shows a message.
  constructor(facts, earlier, warn) {
    this.warn = warn;
    this.earlier = new Map(earlier.map((line) => [keyOf(line), line.verdict]));
    // All pages on a disk share one storage. So a mark outlives its page, and the names keep projects apart.
    this.places = new Map(facts.map((fact) => [fact.key, `hf-dsre ${JSON.stringify([fact.head, fact.tail])} ${fact.key}`]));
    this.otherPlace = `hf-dsre ${location.pathname} `; // of loaded verdicts on facts that the page lacks
    this.history = [];
    this.read();
  }

  read() {
    this.verdicts = new Map(this.earlier);
    const keys = new Map([...this.places].map(([key, place]) => [place, key]));
    this.withStorage((storage) => {
      for (const [place, verdict] of Object.entries(storage)) {
        const key = place.startsWith(this.otherPlace) ? place.slice(this.otherPlace.length) : keys.get(place);
        if (key && VERDICTS.includes(verdict)) this.verdicts.set(key, verdict);
      }
    });
  }

  withStorage(work) {
    try {
      work(localStorage);
    } catch {
      this.warn("This browser cannot keep the marks. Download them before you leave the page.");
    }
  }

  of(fact) {
    return this.verdicts.get(fact.key);
  }

  // An undefined verdict removes the mark.
  set(key, verdict) {
    const place = this.places.get(key) ?? this.otherPlace + key;
    if (verdict) this.verdicts.set(key, verdict);
    else this.verdicts.delete(key);
    this.withStorage((storage) => (verdict ? storage.setItem(place, verdict) : storage.removeItem(place)));
  }

  // Pairs of key and verdict, which one undo takes back.
  change(changes) {
    this.history.push(changes.map(([key]) => [key, this.verdicts.get(key)]));
    for (const [key, verdict] of changes) this.set(key, verdict);
  }

  // Returns the key of the first fact that it restores.
  undo() {
    const before = this.history.pop() ?? [];
    for (const [key, verdict] of before) this.set(key, verdict);
    return before[0]?.[0];
  }

  asFile() {
    const lines = [...this.verdicts].map(([key, verdict]) => {
      const [head_id, relation, tail_id] = JSON.parse(key);
      return `${JSON.stringify({ head_id, relation, tail_id, verdict })}\n`;
    });
    return new Blob(lines, { type: "application/jsonl" });
  }

  // All of the file or, if a line is bad, none of it. Returns how many verdicts it has, and how many are on this page.
  load(text) {
    const changes = text.split("\n").flatMap((line, place) => (line.trim() ? [parsedDecision(line, place + 1)] : []));
    this.change(changes);
    return [changes.length, changes.filter(([key]) => this.places.has(key)).length];
  }
}

function parsedDecision(line, number) {
  let decision;
  try {
    decision = JSON.parse(line) ?? {};
  } catch {
    throw new Error(`Line ${number} is not JSON.`);
  }
  const verdict = String(decision.verdict).trim().toLowerCase();
  const ids = ID_FIELDS.map((field) => decision[field]);
  if (!VERDICTS.includes(verdict) || !ids.every((id) => ["string", "number"].includes(typeof id))) {
    throw new Error(`Line ${number} needs head_id, relation, tail_id and a verdict of "right" or "wrong".`);
  }
  return [JSON.stringify(ids.map(String)), verdict];
}
