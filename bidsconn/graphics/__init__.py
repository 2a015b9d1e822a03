"""What all figures share, short of drawing them: colours, text, order, frames and bitmaps.

Nothing here imports Matplotlib's artists or fonts, which a participant's report does without.
"""
