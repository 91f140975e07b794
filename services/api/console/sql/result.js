// A query's result, as a grid or a chart, and as a file.

import { Button, Card, Notice, Pager, Switch, empty } from "../components/basics.js";
import { Grid } from "../components/grid.js";
import { Age } from "../components/loaded.js";
import { downloadCsv } from "../lib/csv.js";
import { count, duration, plural } from "../lib/format.js";
import { h, useMemo, useState } from "../lib/preact.js";
import { adjust } from "../lib/route.js";
import { Chart } from "./chart.js";

const PAGE_SIZE = 100;

/**
 * @param {object} props
 * @param {Api.Result & {truncated?: true}} props.result
 * @param {number} props.seconds
 * @param {number} props.receivedAt
 * @param {URLSearchParams} props.route
 * @param {boolean} props.isEdited whether the editor holds another query by now
 * @returns {Children}
 */
export function Result({ result, seconds, receivedAt, route, isEdited }) {
  const { columns, rows, truncated } = result;
  const [offset, setOffset] = useState(0);
  const chart = route.get("chart") ?? "";
  const page = rows.slice(offset, offset + PAGE_SIZE);

  // Not rendered again for each letter that is typed into the editor.
  const content = useMemo(
    () => (chart ? h(Chart, { result, route }) : h(Grid, { columns, rows: page, zone: "UTC" })),
    [result, offset, route.toString()],
  );
  const size = `${truncated ? "The first " : ""}${plural(rows.length, "row")} in ${duration(seconds)}, read `;
  const actions = [
    h("p", { class: "verdict soft" }, size, h(Age, { since: receivedAt }), isEdited && ", before your edit"),
    h(
      "div",
      { class: "toolbar" },
      !chart && h(Pager, { offset, shown: page.length, size: PAGE_SIZE, total: rows.length, onPage: setOffset }),
      h(Switch, {
        label: "Show as",
        choices: { "": "Grid", bars: "Bars", line: "Line" },
        chosen: chart,
        onChoose: (choice) => adjust({ chart: choice }),
      }),
      h(
        Button,
        { onClick: () => downloadCsv(result, truncated ? `result-first-${rows.length}-rows.csv` : "result.csv") },
        "Download CSV",
      ),
    ),
  ];
  return h(
    Card,
    { title: "Result", actions },
    truncated &&
      h(
        Notice,
        { severity: "warning" },
        `The result has more than these ${count(rows.length)} rows, which are all that the chart and the download hold. `,
        h("code", null, "ziplake sql --out FILE"),
        " writes a result of any size.",
      ),
    content,
    rows.length === 0 && !chart && empty("The query gave no rows."),
  );
}
