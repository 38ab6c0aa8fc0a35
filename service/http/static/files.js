// Files as they arrive from a drop, a paste or a chooser: lists of { file, path }.

const PHOTO = /\.(jpe?g|jpe|jfif|png|webp|tiff?|bmp|gif|hei[cf]|avif|p[bgpn]m|jp2|j2k)$/i;
const SPLIT = /(^|[ _-])(train(ing)?|test(ing)?|val(id(ation)?)?)(set)?([\d _-]|$)/i;

export const chosen = (files) =>
  wanted([...files].map((file) => ({ file, path: file.webkitRelativePath || file.name })));

export async function dropped(transfer) {
  const entries = [...transfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  return entries.length ? wanted((await Promise.all(entries.map(walk))).flat()) : chosen(transfer.files);
}

async function walk(entry) {
  if (entry.isFile)
    return [{ file: await new Promise((...settle) => entry.file(...settle)), path: entry.fullPath.slice(1) }];
  const [reader, inside] = [entry.createReader(), []];
  for (let more; (more = await new Promise((...settle) => reader.readEntries(...settle))).length;) inside.push(...more);
  return (await Promise.all(inside.map(walk))).flat();
}

// In a folder, only photos count. A file that was picked by itself is always tried, so that its fault is told.
function wanted(found) {
  const isPhoto = ({ file, path }) =>
    (file.type.startsWith("image/") || PHOTO.test(path)) && !/\/(\.|__MACOSX\/)/.test(path);
  const { compare } = new Intl.Collator(undefined, { numeric: true });
  return found
    .filter((each) => !each.path.includes("/") || isPhoto(each))
    .sort((one, other) => compare(one.path, other.path));
}

// The photos by class, or by "" if they are in none. A folder around all the others names no class, nor does a split's.
export function byClass(found) {
  const above = found.map(({ path }) => path.split("/").slice(0, -1));
  const splits = new Set(above.flatMap((folders) => folders.slice(0, -1)).filter((name) => SPLIT.test(name)));
  const isSplit = (name, at, all) => splits.has(name) || (splits.size && SPLIT.test(name) && !splits.has(all[at - 1]));
  let places = above.map((folders) => folders.filter((...each) => !isSplit(...each)));
  const tops = () => new Set(places.filter((each) => each.length).map(([top]) => top));
  while (tops().size === 1 && places.some((each) => each.length > 1)) places = places.map((each) => each.slice(1));
  return Map.groupBy(found, (_, number) => places[number][0] ?? "");
}
