# grf's estimates from given baselines and propensities. Reads data.csv, and prints one long table that holds
# the forest's out-of-bag effects (quantity "effect") followed by everything that grf computes from them.
suppressMessages(library(grf))
set.seed(1)
data <- read.csv("data.csv")
X <- as.matrix(data[grep("^X", names(data))])
shared <- list(X = X, Y = data$y, Y.hat = data$baseline, num.trees = 500, seed = 1, num.threads = 1,
               clusters = data$cluster, sample.weights = data$weight)
chance <- as.matrix(data[grep("^chance", names(data))])
row <- function(quantity, estimate, std_error = NA) data.frame(quantity, estimate = c(estimate), std_error = c(std_error))

if (ncol(chance) > 2) {
  forest <- do.call(multi_arm_causal_forest, c(shared, list(W = factor(data$z), W.hat = unname(chance))))
  ate <- average_treatment_effect(forest)
  rows <- list(row("effect", t(predict(forest)$predictions[, , 1])), row("ATE", ate$estimate, ate$std.err))
} else {
  forest <- do.call(causal_forest, c(shared, list(W = data$z, W.hat = chance[, 2])))
  average <- function(name, ...) { found <- average_treatment_effect(forest, ...); row(name, found[1], found[2]) }
  area <- function(name, target) {
    found <- rank_average_treatment_effect(forest, data$X2, target = target, R = 2000)
    row(name, found$estimate, found$std.err)
  }
  line <- best_linear_projection(forest, X[, 1:2], vcov.type = "HC2")
  calibration <- test_calibration(forest, vcov.type = "HC2")
  rows <- list(
    row("effect", predict(forest)$predictions),
    average("ATE"),
    average("ATT", target.sample = "treated"),
    average("overlap-weighted", target.sample = "overlap"),
    average("group", subset = data$X2 > 0),
    row("linear projection", line[, 1], line[, 2]),
    row("calibration slope", calibration[2, 1], calibration[2, 2]),
    area("TOC area", "AUTOC"),
    area("Qini area", "QINI")
  )
}
write.csv(do.call(rbind, rows), row.names = FALSE)
