// Which class a file belongs to, by the folders around it.

/** Folders by which a data set is divided up already. */
const PARTS = /(^|[ _-])(train(ing)?|test(ing)?|val(id(ation)?)?)([ _-]|$)/i;

export function isHidden(path: readonly string[]): boolean {
  return path.some((name) => /^(\.|__MACOSX$|@eaDir$)/.test(name));
}

/** The outermost folder that tells a file from the others. A file that lies beside the classes' folders has none. */
export function classesOf(paths: readonly (readonly string[])[]): (string | undefined)[] {
  const isDivided = paths.some((folders) => folders.slice(0, -1).some((name) => PARTS.test(name)));
  const named = paths.map((folders) => {
    const part = isDivided ? folders.findIndex((name) => PARTS.test(name)) : -1;
    return folders.filter((_, depth) => depth !== part);
  });
  for (let depth = 0; ; depth++) {
    const names = named.map((folders) => folders[depth]);
    const isOneFolder = new Set(names.filter(Boolean)).size === 1;
    const isParent = isOneFolder && 2 * named.filter(({ length }) => length > depth + 1).length > named.length;
    if (!isParent) return names;
  }
}
