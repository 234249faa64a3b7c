// Writes a zip archive without compression, which would gain little on weights.

const crcTable = Uint32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte;
  for (let bit = 0; bit < 8; ++bit) crc = crc & 1 ? 0xedb88320 ^ (crc >>> 1) : crc >>> 1;
  return crc;
});

/**
 * Reads piece by piece, so that the page stays alive during a large file.
 * @param {Blob} file
 */
async function crc32(file) {
  const reader = file.stream().getReader();
  let crc = ~0;
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    for (const byte of piece.value) crc = crcTable[(crc ^ byte) & 0xff] ^ (crc >>> 8);
  }
  return ~crc;
}

// Typed arrays are little-endian wherever there is a browser, as the format is.
const shorts = (/** @type {number[]} */ ...values) => Uint16Array.from(values);
const longs = (/** @type {number[]} */ ...values) => Uint32Array.from(values);

const signature = { local: 0x04034b50, central: 0x02014b50, end: 0x06054b50 };
const version = 20;
const utf8Names = 1 << 11;
const uncompressed = 0;

/** MS-DOS's time and date. @param {Date} now */
function timestamp(now) {
  return shorts(
    (now.getHours() << 11) | (now.getMinutes() << 5),
    ((now.getFullYear() - 1980) << 9) | ((now.getMonth() + 1) << 5) | now.getDate(),
  );
}

/**
 * An archive that unpacks into one folder.
 * @param {string} folder
 * @param {File[]} files
 */
export async function zip(folder, files) {
  let entries = new Blob();
  let directory = new Blob();
  for (const file of files) {
    const path = new TextEncoder().encode(`${folder}/${file.name}`);
    const header = new Blob([
      shorts(version, utf8Names, uncompressed),
      timestamp(new Date()),
      longs(await crc32(file), file.size, file.size),
      shorts(path.length, 0),
    ]);
    // No comment, disk number or attributes; then where the entry starts.
    const place = new Blob([shorts(0, 0, 0), longs(0, entries.size)]);
    directory = new Blob([
      directory,
      longs(signature.central),
      shorts(version),
      header,
      place,
      path,
    ]);
    entries = new Blob([entries, longs(signature.local), header, path, file]);
  }
  const end = new Blob([
    longs(signature.end),
    shorts(0, 0, files.length, files.length),
    longs(directory.size, entries.size),
    shorts(0),
  ]);
  return new File([entries, directory, end], `${folder}.zip`, { type: "application/zip" });
}
