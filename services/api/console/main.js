// The console. Where it stands (table, key, time) is in the address, so that any view of it can be linked to.

import { call } from "./api.js";
import { byId, element, redraw, report } from "./dom.js";
import { showHistory } from "./history.js";
import { showAdvice, showJobs, showPartitions, showSummary } from "./upkeep.js";

const POLL_MS = 3000;

/** Of the table on show. */
let status = null;
let partitionList = "partitions";

function here() {
  const given = new URLSearchParams(location.hash.slice(1));
  return { table: given.get("table"), key: given.getAll("key"), at: given.get("at") ?? "" };
}

function address({ table, key = [], at }) {
  return `#${new URLSearchParams([["table", table], ...key.map((part) => ["key", part]), ...(at ? [["at", at]] : [])])}`;
}

/** Another key is a step for the Back button; another time is not. */
function go(change) {
  history[change.key ? "pushState" : "replaceState"](null, "", address({ ...here(), ...change }));
  fillForm();
  showHistory(status, here(), go);
}

function fillForm() {
  const { key, at } = here();
  const field = (column) => element("label.field", column, element("input", { autocomplete: "off", spellcheck: false }));
  redraw(byId("keys"), status.key, () => status.key.map(field));
  byId("keys").querySelectorAll("input").forEach((input, part) => (input.value = key[part] ?? ""));
  byId("at").value = at;
}

function showTables(names) {
  const current = here().table;
  const link = (table) => {
    const name = table.slice(table.indexOf(".") + 1);
    return element("a", name, { href: address({ table }), ariaCurrent: table === current ? "page" : null });
  };
  redraw(byId("tables"), [names, current], () => {
    const namespaces = Map.groupBy(names, (table) => table.split(".")[0]);
    return [...namespaces].flatMap(([namespace, tables]) => [element("h3", namespace), ...tables.map(link)]);
  });
  byId("welcome").hidden = names.length > 0;
}

/** `moved` says that the address has changed, rather than only time having passed. */
async function load(moved) {
  const names = (await call([])).map((listed) => listed.table);
  if (!here().table && names.length) history.replaceState(null, "", address({ table: names[0] }));
  showTables(names);
  const { table } = here();
  if (table !== status?.table) byId("table").hidden = true;
  if (!table) return;
  const [latest, jobs] = await Promise.all([call([table]), call([table, "jobs"])]);
  if (table !== here().table) return;

  const entered = moved || latest.table !== status?.table;
  status = latest;
  document.title = `${status.table} · ziplake`;
  showSummary(status);
  showPartitions(status, partitionList);
  showJobs(status, jobs);
  if (entered) fillForm();
  byId("table").hidden = false;
  await showHistory(status, here(), go);
  if (entered) await advise("GET");
}

async function advise(method) {
  const { table } = status;
  const advice = await call([table, "advice"], [], method);
  if (table === status.table) showAdvice(advice);
}

const attempt = (work) => work.then(() => report(byId("trouble"), null), (error) => report(byId("trouble"), error));

async function poll() {
  if (!document.hidden || !status) await attempt(load(false));
  setTimeout(poll, POLL_MS);
}

byId("find").onsubmit = (event) => {
  event.preventDefault();
  const key = [...byId("keys").querySelectorAll("input")].map((input) => input.value);
  go({ key: key.some(Boolean) ? key : [], at: byId("at").value.trim() });
};
for (const button of byId("side").children) {
  button.onclick = () => {
    for (const other of byId("side").children) other.ariaPressed = other === button;
    partitionList = button.dataset.list;
    showPartitions(status, partitionList);
  };
}
byId("apply").onclick = () => attempt(advise("POST"));
byId("catalog").textContent = new URL("iceberg", location.href);
addEventListener("hashchange", () => attempt(load(true)));
poll();
