// Which class a file belongs to, by the folders around it.

/** Folders by which a data set is divided up already. */
const PARTS = /^(train(ing)?|test(ing)?|val(id(ation)?)?)$/i;

export function isHidden(path: readonly string[]): boolean {
  return path.some((name) => /^(\.|__MACOSX$|@eaDir$)/.test(name));
}

/** The outermost folder that tells a file from the others. A file that lies beside the classes' folders has none. */
export function classesOf(paths: readonly (readonly string[])[]): (string | undefined)[] {
  const named = paths.map((folders) =>
    folders.filter((name, depth) => !PARTS.test(name) || depth === folders.length - 1),
  );
  for (let depth = 0; ; depth++) {
    const names = named.map((folders) => folders[depth]);
    const isOneFolder = new Set(names.filter(Boolean)).size === 1;
    const isParent = isOneFolder && 2 * named.filter(({ length }) => length > depth + 1).length > named.length;
    if (!isParent) return names;
  }
}
