// The list of the classes that the visitor has collected, each of which can be renamed or removed.
import { element, find } from "./dom.js";
import { classKey, groupBy, type Labelled, withOneSpelling } from "./examples.js";
import { count, quote, tidy } from "./format.js";
import type { Kept } from "./kept.js";
import { act, onAction } from "./page.js";

export async function showClasses<Example extends Labelled>(
  kept: Kept<Example[]>,
  examples: readonly Example[],
  thumbnail: (example: Example) => HTMLElement | Promise<HTMLElement>,
): Promise<void> {
  const edit = (change: (all: Example[]) => Example[]): Promise<void> => kept.update((all = []) => change(all));
  const rows = Array.from(
    groupBy(examples, ({ label }) => label),
    async ([label, own]) => {
      const name = element("input", { value: label, ariaLabel: `Rename ${label}` });
      const renamed = (example: Example): Example =>
        example.label === label ? { ...example, label: tidy(name.value) || label } : example;
      name.addEventListener("change", () => {
        const key = classKey(tidy(name.value));
        const namesake = examples.find((example) => example.label !== label && classKey(example.label) === key);
        if (namesake && !confirm(`Merge ${quote(label)} into ${quote(namesake.label)}?`)) name.value = label;
        else act(() => edit((all) => withOneSpelling(all.map(renamed))));
      });
      const remove = element("button", { ariaLabel: `Remove ${label}`, title: "Remove" }, "×");
      onAction(remove, async () => {
        if (!confirm(`Remove ${quote(label)} and its ${count(own.length, "example")}?`)) return;
        await edit((all) => all.filter((example) => example.label !== label));
      });
      const pictures = await Promise.all(own.slice(-3).map(async (example) => thumbnail(example)));
      return element("li", {}, element("div", {}, ...pictures), name, element("span", {}, String(own.length)), remove);
    },
  );
  find("ul", "classes").replaceChildren(...(await Promise.all(rows)));
}
