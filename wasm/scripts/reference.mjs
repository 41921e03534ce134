// Writes the API reference, docs/api*.md, from the TSDoc in dist/types. Usage: npm run docs
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parseSync, Visitor } from "rolldown/utils";
import { entries } from "./entries.mjs";
import { root } from "./host.mjs";

/** @typedef {{ start: number, end: number }} Span */
/** @typedef {{ name: string, file: TypesFile, node: Span & { type: string } }} Declaration */

// `ontrain/ort` has the API of onnxruntime-web.
const DOCUMENTED = entries.filter(({ name }) => name !== "ort");
const pageOf = (/** @type {string} */ entry) => (entry === "index" ? "api.md" : `api-${entry}.md`);

/** One file of declarations. */
class TypesFile {
  /** @type {Declaration[]} */
  declarations = [];
  /** From a name here to a file and its export. @type {Map<string, [string, string]>} */
  imports = new Map();
  /** From an export to its name here. @type {Map<string, string>} */
  exports = new Map();
  /** The properties and methods that have a comment. @type {Span[]} */
  members = [];

  /** @param {string} path */
  constructor(path) {
    this.text = readFileSync(path, "utf8");
    const { program, comments, module } = parseSync(path, this.text);
    this.comments = comments.filter(({ value }) => value.startsWith("*"));
    for (const { moduleRequest, entries: names } of module.staticImports) {
      for (const { localName, importName } of names) {
        this.imports.set(localName.value, [
          moduleRequest.value.replace(/^\.\/(.*)\.js$/, "$1.d.ts"),
          importName.name ?? "",
        ]);
      }
    }
    for (const node of program.body) {
      const id = node.type === "VariableDeclaration" ? node.declarations[0]?.id : "id" in node ? node.id : undefined;
      if (id && "name" in id) this.declarations.push({ name: id.name, file: this, node });
      if (node.type !== "ExportNamedDeclaration") continue;
      for (const { exported, local } of node.specifiers) this.exports.set(this.slice(exported), this.slice(local));
    }
    const add = (/** @type {Span} */ node) => {
      if (this.commentOf(node)) this.members.push(node);
    };
    new Visitor({
      TSPropertySignature: add,
      TSMethodSignature: add,
      MethodDefinition: add,
      PropertyDefinition: add,
      TSEnumMember: add,
    }).visit(program);
  }

  /** @param {Span} span */
  slice({ start, end }) {
    return this.text.slice(start, end);
  }

  /** @param {Span} node */
  commentOf({ start }) {
    const comment = this.comments.findLast(({ end }) => end <= start);
    return comment && !this.text.slice(comment.end, start).trim() ? comment.value.replaceAll(/^\s*\*/gm, "") : "";
  }

  /** On one line, and without what a caller need not know. @param {Span} node */
  signatureOf(node) {
    return this.slice(node)
      .replaceAll(/\/\*\*.*?\*\/|\$\d+\b|<ArrayBuffer>|\b(declare|function) /gs, "")
      .replace(/^get (\w+)\(\)/, "readonly $1")
      .replace("[asyncDispose]", "[Symbol.asyncDispose]")
      .replaceAll(/;(?=\s*(\}|$))/g, "")
      .replaceAll(/\s+/g, " ");
  }

  /** The names of the members around this one, as in "lossInfo.". @param {Span} node */
  pathTo(node) {
    const around = this.members.filter((member) => this.membersIn(member).includes(node));
    return around.map((member) => `${/\w+/.exec(this.slice(member))?.[0]}.`).join("");
  }

  /** @param {Span} node */
  membersIn({ start, end }) {
    return this.members.filter((member) => member.start > start && member.end <= end);
  }
}

class Reference {
  /** @type {Map<string, TypesFile>} */
  #files = new Map();
  /** The page of the first entry that needs each. @type {Map<Declaration, string>} */
  #pages = new Map();

  /** @param {string} folder */
  constructor(folder) {
    for (const name of readdirSync(folder)) this.#files.set(name, new TypesFile(join(folder, name)));
    for (const { name } of DOCUMENTED) {
      const file = /** @type {TypesFile} */ (this.#files.get(`${name}.d.ts`));
      const needed = new Set([...file.exports.values()].flatMap((local) => this.#find(file, local)));
      for (const declaration of needed) {
        if (!this.#pages.has(declaration)) this.#pages.set(declaration, pageOf(name));
        for (const used of this.#typesIn(declaration.file, declaration.node)) needed.add(used);
      }
    }
  }

  /** A function may have several. @param {TypesFile} file @param {string} name @returns {Declaration[]} */
  #find(file, name) {
    const [path = "", exported = ""] = file.imports.get(name) ?? [];
    const origin = this.#files.get(path);
    if (origin) return this.#find(origin, origin.exports.get(exported) ?? "");
    return file.declarations.filter((declaration) => declaration.name === name);
  }

  /** @param {TypesFile} file @param {Span} node */
  #typesIn(file, node) {
    const names = file
      .slice(node)
      .replaceAll(/\/\*\*.*?\*\/|"[^"]*"/gs, "")
      .match(/\b[A-Z][\w$]*/g);
    return [...new Set(names)]
      .flatMap((name) => this.#find(file, name))
      .filter((used) => used.file !== file || used.node.start > node.start || used.node.end < node.end);
  }

  /** @param {string} text @param {Declaration | undefined} target @param {string} page */
  #link(text, target, page) {
    const home = target && this.#pages.get(target);
    if (!home) return `\`${text}\``;
    const anchor = target.node.type === "TSDeclareFunction" ? "functions" : target.name.toLowerCase();
    return `[\`${text}\`](${home === page ? "" : home}#${anchor})`;
  }

  /** Without its examples, which the manual has in context. @param {TypesFile} file @param {Span} node @param {string} page */
  #describe(file, node, page) {
    const everywhere = [...this.#pages.keys()];
    return file
      .commentOf(node)
      .replace(/@example.*/s, "")
      .replaceAll(/@(?:param|typeParam) (\w+) -/g, "`$1`:")
      .replaceAll("@throws", "Fails with")
      .replaceAll(/\{@link ([\w.]+)\}/g, (_, /** @type {string} */ text) => {
        const [name = ""] = text.split(".");
        return this.#link(text, this.#find(file, name)[0] ?? everywhere.find((each) => each.name === name), page);
      })
      .replaceAll(/\s+/g, " ")
      .trim();
  }

  /** Adds those that it lacks. @param {string} text @param {Declaration[]} types @param {string} page */
  #withLinks(text, types, page) {
    const links = types.map((type) => this.#link(type.name, type, page)).filter((link) => !text.includes(link));
    return links.length > 0 ? `${text} See ${links.join(", ")}.` : text;
  }

  /** @param {string} title @param {[TypesFile, Span][]} nodes @param {string} page */
  #table(title, nodes, page) {
    const rows = nodes.map(([file, node]) => {
      // Links to the types that nearly every row has would be noise.
      const types = this.#typesIn(file, node).filter(({ name }) => !/^(Tensor|Feeds|Value|Operand|Layer)$/.test(name));
      const signature = file.pathTo(node) + file.signatureOf(node);
      const cells = [`\`${signature}\``, this.#withLinks(this.#describe(file, node, page), types, page)];
      return `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
    });
    return rows.length > 0 ? [[`| ${title} | Description |`, "| --- | --- |", ...rows].join("\n")] : [];
  }

  /** @param {Declaration} declaration @param {string} page */
  #section({ name, file, node }, page) {
    // The table has all that is in the body of an interface or a class.
    const outline = file.signatureOf(node).replace(/^((?:interface|class|enum) [^{]*) \{.*/, "$1");
    const isPlain = /^(interface|class|enum) \w+( implements \w+)?$/.test(outline);
    const types = this.#typesIn(file, node).filter((type) => new RegExp(`\\b${type.name}\\b`).test(outline));
    const members = file.membersIn(node);
    return [
      `### ${name}`,
      this.#withLinks(this.#describe(file, node, page), types, page),
      ...(isPlain ? [] : [`\`\`\`ts\n${outline}\n\`\`\``]),
      ...this.#table(
        "Member",
        members.map((member) => [file, member]),
        page,
      ),
    ];
  }

  /** @param {(typeof entries)[number]} entry */
  page({ name, specifier }) {
    const page = pageOf(name);
    const own = [...this.#pages].flatMap(([declaration, home]) => (home === page ? [declaration] : []));
    own.sort((a, b) => a.name.localeCompare(b.name, "en"));
    const kindOf = (/** @type {Declaration} */ { node }) =>
      ({ TSDeclareFunction: "Functions", ClassDeclaration: "Classes" })[node.type] ?? "Types";
    const groups = ["Classes", "Functions", "Types"].flatMap((kind) => {
      const some = own.filter((declaration) => kindOf(declaration) === kind);
      if (some.length === 0) return [];
      if (kind !== "Functions") return [`## ${kind}`, ...some.flatMap((each) => this.#section(each, page))];
      const nodes = some.flatMap(({ file, node }) =>
        [node, ...file.membersIn(node)].map((each) => /** @type {[TypesFile, Span]} */ ([file, each])),
      );
      return [`## ${kind}`, ...this.#table("Function", nodes, page)];
    });
    const links = DOCUMENTED.map((entry) => `[\`${entry.specifier}\`](${pageOf(entry.name)})`);
    const head = [`# API reference: ${specifier}`, [...links, "[`ontrain/ort`](migration.md)"].join(" · ")];
    const note =
      "`npm run docs` writes this page from the TSDoc. The package is ESM only, and fails with an [`OntrainError`](errors.md).";
    return `${[...head, note, ...groups].join("\n\n")}\n`;
  }
}

/** The text of each page, by its path in the repository. */
export function referencePages() {
  const reference = new Reference(join(root, "dist/types"));
  return Object.fromEntries(DOCUMENTED.map((entry) => [`docs/${pageOf(entry.name)}`, reference.page(entry)]));
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  for (const [path, text] of Object.entries(referencePages())) writeFileSync(join(root, path), text);
}
