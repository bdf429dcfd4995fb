"""Operations that only move data: band part, transposes, order switches and diagonals."""
