// String formatting.

export function formatCount(count, singular, plural = `${singular}s`) {
  return `${count.toLocaleString()} ${count === 1 ? singular : plural}`;
}

export function getFileName(path) {
  return path.split(/[/\\]/).pop();
}

/** Return the lemma of a synset name: "table lamp" for `table_lamp#n#1`. */
export function getLemma(synset) {
  return synset.split("#")[0].replaceAll("_", " ");
}
