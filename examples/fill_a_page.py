"""Fill pages of at most 30 words with sentences that are drawn at random."""

import fastboot as fb

sentences = [
    "It rained.",
    "The ferry was late again that morning.",
    "Nobody on the quay seemed to mind.",
    "A gull stole half of a sandwich and dropped it in the harbour.",
    "Then the sun came out.",
]
word_counts = [len(sentence.split()) for sentence in sentences]

pages = fb.Resamples(
    len(sentences), 3, scheme=fb.WeightLimited(word_counts, limit=30), random_state=0
)
for page in pages.indices():
    print(f"{sum(word_counts[k] for k in page)} words:", *(sentences[k] for k in page))
