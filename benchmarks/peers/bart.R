# Fit dbarts to train.csv, and print each test row's effect and its 95% interval, with the CPU seconds that it took.
# Arguments: burn-in sweeps, kept sweeps, and "fit" to make no predictions.
args <- commandArgs(TRUE)
train <- read.csv("train.csv")
test <- as.matrix(read.csv("test.csv"))
X <- cbind(as.matrix(train[setdiff(names(train), c("y", "z"))]), z = train$z)
both <- if ("fit" %in% args) matrix(0, 0, 0) else rbind(cbind(test, z = 0), cbind(test, z = 1))
invisible(loadNamespace("dbarts"))
set.seed(0)
seconds <- system.time(
  fit <- dbarts::bart(X, train$y, both, ntree = 200, nskip = as.integer(args[1]), ndpost = as.integer(args[2]),
                      verbose = FALSE, keeptrainfits = FALSE)
)[["user.self"]]
if ("fit" %in% args) {
  write.csv(data.frame(seconds), row.names = FALSE)
} else {
  effects <- fit$yhat.test[, nrow(test) + seq_len(nrow(test))] - fit$yhat.test[, seq_len(nrow(test))]
  ends <- apply(effects, 2, quantile, c(0.025, 0.975))
  write.csv(data.frame(effect = colMeans(effects), lower = ends[1, ], upper = ends[2, ], seconds), row.names = FALSE)
}
