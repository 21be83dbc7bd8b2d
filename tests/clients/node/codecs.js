// KafkaJS has only gzip built in, and takes the other codecs as plug-ins.
import { zstdCompressSync, zstdDecompressSync } from "node:zlib";
import kafkajs from "kafkajs";
// @ts-expect-error The package ships no types.
import snappy from "kafkajs-snappy";
import { compressFrameSync, decompressFrameSync } from "lz4-napi";

const { None, GZIP, Snappy, LZ4, ZSTD } = kafkajs.CompressionTypes;

/** @typedef {(data: Buffer) => Buffer} Transform */

/** @type {(compress: Transform, decompress: Transform) => () => object} */
function plugIn(compress, decompress) {
  return () => ({ compress: (/** @type {{ buffer: Buffer }} */ encoder) => compress(encoder.buffer), decompress });
}

kafkajs.CompressionCodecs[Snappy] = snappy;
kafkajs.CompressionCodecs[LZ4] = plugIn(compressFrameSync, decompressFrameSync);
kafkajs.CompressionCodecs[ZSTD] = plugIn(zstdCompressSync, zstdDecompressSync);

/** @type {Partial<Record<string, kafkajs.CompressionTypes>>} */
export const codecs = { none: None, gzip: GZIP, snappy: Snappy, lz4: LZ4, zstd: ZSTD };
