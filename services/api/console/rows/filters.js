// The controls over a table's rows: the time, and the filters.

import { Field, Form, Select, Switch, useDraft } from "../components/basics.js";
import { h, useState } from "../lib/preact.js";
import { navigate } from "../lib/route.js";
import { NULL_TESTS, encodeFilter, filterFields, operatorsFor } from "./query.js";

/** @import { Schema } from "../lib/schema.js" */
/** @import { Filter, Selection } from "./query.js" */

/** @type {(filters: Filter[]) => void} */
const setFilters = (filters) => navigate({ filter: filters.map(encodeFilter), offset: undefined });

/**
 * @param {{schema: Schema, selection: Selection}} props
 * @returns {Children}
 */
export function Filters({ schema, selection }) {
  const { filters } = selection;
  const chips = filters.map((filter) => {
    const text = `${filter.field} ${filter.operator} ${filter.value}`.trim();
    const onClick = () => setFilters(filters.filter((other) => other !== filter));
    return h(
      "li",
      { class: "chip active" },
      text,
      h("button", { type: "button", class: "link", "aria-label": `Remove the filter ${text}`, onClick }, "×"),
    );
  });
  return h(
    "div",
    { class: "stack" },
    h(
      "div",
      { class: "toolbar spread" },
      h(NewFilter, { schema, onAdd: (filter) => setFilters([...filters, filter]) }),
      h(TimeChoice, { schema, selection }),
    ),
    chips.length > 0 && h("ul", { class: "chips", "aria-label": "Filters" }, chips),
  );
}

/**
 * @param {{schema: Schema, onAdd: (filter: Filter) => void}} props
 * @returns {Children}
 */
function NewFilter({ schema, onAdd }) {
  const fields = filterFields(schema.columns);
  const [name, setName] = useState("");
  const [chosenOperator, setOperator] = useState("=");
  const [value, setValue] = useState("");

  const field = fields.find((candidate) => candidate.name === name) ?? fields[0];
  const operators = operatorsFor(field.type);
  const operator = operators.includes(chosenOperator) ? chosenOperator : operators[0];
  const takesValue = !NULL_TESTS.includes(operator);

  function add() {
    onAdd({ field: field.name, operator, value: takesValue ? value : "" });
    setValue("");
  }

  return h(
    Form,
    { onSubmit: add },
    h(Select, { label: "Column", choices: fields.map((choice) => choice.name), chosen: field.name, onChoose: setName }),
    h(Select, { label: "Operator", choices: operators, chosen: operator, onChoose: setOperator }),
    takesValue && h(Field, { label: "Value", value, onInput: setValue, placeholder: field.type }),
    h("button", { class: "primary" }, "Filter"),
  );
}

/**
 * @param {{schema: Schema, selection: Selection}} props
 * @returns {Children}
 */
function TimeChoice({ schema, selection }) {
  const [at, setAt] = useDraft(selection.at);
  return h(
    Form,
    { onSubmit: () => navigate({ at: at.trim(), offset: undefined }) },
    !selection.allVersions && [
      h(Field, { label: "As of", kind: "time", value: at, onInput: setAt, placeholder: `now, in ${schema.zone}` }),
      h("button", null, "Show"),
    ],
    h(Switch, {
      label: "Versions",
      choices: { "": "One time", all: "All versions" },
      chosen: selection.allVersions ? "all" : "",
      onChoose: (versions) => navigate({ versions, offset: undefined }),
    }),
  );
}
