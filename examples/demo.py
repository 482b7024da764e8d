"""The main job on scikit-learn's handwritten digits: scale, reduce, choose k, cluster."""

import time

from sklearn.datasets import load_digits

import klados

images, digits = load_digits(return_X_y=True)
print(f"{len(images):,} images of {images.shape[1]} pixels")

for place in ["auto", *klados.backends()]:
    X = klados.move(images, place)
    began = time.perf_counter()
    Z = klados.PCA(0.9).fit_transform(klados.MinMaxScaler().fit_transform(X))
    search = klados.elbow(Z, range(1, 21), random_state=0)
    labels = klados.KMeans(search.k, random_state=0).fit_predict(Z)
    print(
        f"{place:>12}: {type(Z).__module__}.{type(Z).__name__} of {Z.shape[1]} components, "
        f"k={search.k}, adjusted Rand index {klados.adjusted_rand_score(digits, labels):.2f} "
        f"against the true digits, {time.perf_counter() - began:.2f} s"
    )

print(search.reason)
