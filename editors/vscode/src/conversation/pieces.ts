/** What a live run has streamed since its last steps. The view and the extension both keep it. */

import type { Piece } from "../protocol";

const MOST_PIECES = 12;
/** As in a terminal, a flood of output loses its older part. */
const MOST_OUTPUT = 20_000;

export function withPiece(pieces: Piece[], piece: Piece): Piece[] {
  const last = pieces.at(-1);
  const goesOn = last?.kind === piece.kind && last.after === piece.after;
  const whole = goesOn ? last.text + piece.text : piece.text;
  const text = piece.kind === "output" ? whole.slice(-MOST_OUTPUT) : whole;
  return [...(goesOn ? pieces.slice(0, -1) : pieces), { ...piece, text }].slice(-MOST_PIECES);
}
